import { CircleAlert } from 'lucide-react';
import { createContext, type ReactNode } from 'react';
import type { CombinedError } from 'urql';
import { formatError } from '../api/client.ts';

export function EmptyState({ children }: { children: ReactNode }): ReactNode {
  return <p className="empty-state">{children}</p>;
}

export function ErrorMessage({ children }: { children: ReactNode }): ReactNode {
  return (
    <p role="alert" className="notice danger">
      <CircleAlert />
      <span>{children}</span>
    </p>
  );
}

/** Identifies the query and variables that the displayed data answers. */
export const OperationKeyContext = createContext<number | undefined>(undefined);

interface QueryResultProps<Data> {
  readonly result: { readonly data?: Data; readonly error?: CombinedError; readonly operation?: { key: number } };
  readonly children: (data: Data) => ReactNode;
}

/** Renders the loading state, the error state, or `children` with the data. */
export function QueryResult<Data>({ result: { data, error, operation }, children }: QueryResultProps<Data>): ReactNode {
  if (error) return <ErrorMessage>{formatError(error)}</ErrorMessage>;
  if (data) return <OperationKeyContext value={operation?.key}>{children(data)}</OperationKeyContext>;
  return (
    <output className="skeleton" aria-busy="true">
      <span className="visually-hidden">Loading</span>
    </output>
  );
}
