import { createContext, use } from 'react';
import type { SessionQuery } from './generated.ts';

export type Caller = SessionQuery['caller'];

export const CallerContext = createContext<Caller>({ name: '', roles: [], projectId: null, allowedActions: [] });

/** Returns a predicate over the actions of the access rules. It only hides controls: the server authorizes each call. */
export function usePermissions(): (action: string) => boolean {
  const { allowedActions } = use(CallerContext);
  return (action) => allowedActions.includes(action);
}
