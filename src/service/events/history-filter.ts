import { type Change, getChangeKey } from '../../domain/change.ts';
import { isUuid } from '../../domain/input.ts';
import { getOccupiedAllocations } from '../../domain/move.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Store } from '../../store/store.ts';
import { NameResolver } from '../names.ts';
import type { Principal } from '../principal.ts';
import { type PublicKind, VISIBILITY_RULES } from '../visibility.ts';
import { type ChangeEvent, createKindSelector } from './change-events.ts';
import type { EventSelector } from './logged-change.ts';

/** A field that is null or absent matches every change. */
export interface HistoryFilter {
  readonly kinds?: readonly PublicKind[] | null | undefined;
  readonly key?: string | null | undefined;
  readonly actor?: string | null | undefined;
  readonly projectId?: string | null | undefined;
  readonly host?: string | null | undefined;
  /** Inclusive. */
  readonly since?: number | null | undefined;
  /** Exclusive. */
  readonly until?: number | null | undefined;
}

export function formatRecordKey(change: Change): string {
  return getChangeKey(change).replace('\0', '/');
}

export function createHistorySelector(
  principal: Principal,
  store: Store,
  filter: HistoryFilter,
): EventSelector<ChangeEvent> {
  const field = ['filter', 'projectId'];
  principal.resolveProject('history:read', filter.projectId, field);
  // A forbidden kind is an error if `filter.kinds` lists it, and is otherwise omitted.
  const allKinds = Object.keys(VISIBILITY_RULES) as PublicKind[];
  const kinds = filter.kinds ?? allKinds.filter((kind) => principal.isAllowed(VISIBILITY_RULES[kind].action));
  const selectors = new Map<string, EventSelector<ChangeEvent>>(
    new Set(kinds).values().map((kind) => [kind, createKindSelector(principal, kind, filter.projectId, { field })]),
  );
  const key = filter.key && isUuid(filter.key) ? filter.key.toLowerCase() : filter.key;
  const { host, actor, since, until } = filter;
  const hostId = host == null ? null : new NameResolver(store.fleet).resolveProvider(host, ['filter', 'host']);

  return (logged) => {
    const { at } = logged.entry;
    if (at < (since ?? -Infinity) || at >= (until ?? Infinity)) return undefined;
    const event = selectors.get(logged.change.kind)?.(logged);
    const isMatch =
      event &&
      (key == null || matchesKey(event.change, key)) &&
      (actor == null || actor === event.actor) &&
      (hostId === null || matchesHost(store.fleet, event.change, hostId));
    return isMatch ? event : undefined;
  };
}

function matchesKey(change: Change, key: string): boolean {
  if (formatRecordKey(change) === key) return true;
  const { kind, before, after } = change;
  return (kind === 'provider' || kind === 'aggregate') && (before?.name === key || after?.name === key);
}

/** Uses the current trees. A deleted provider matches by its own id, or by that of its parent. */
function matchesHost({ trees }: Fleet, { kind, before, after }: Change, hostId: string): boolean {
  const host = trees.get(hostId)?.host;
  const isInHost = (id: string | null): boolean =>
    id === hostId || (host !== undefined && id !== null && trees.get(id)?.host === host);
  if (kind === 'provider')
    return [before, after].some((record) => record && (isInHost(record.id) || isInHost(record.parentId)));
  if (kind !== 'consumer') return false;
  return [before, after].some(
    (record) => record && getOccupiedAllocations(record).some(({ providerId }) => isInHost(providerId)),
  );
}
