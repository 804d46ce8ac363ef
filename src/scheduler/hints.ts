import { DomainError } from '../domain/errors.ts';
import type { Hints } from '../domain/hints.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { requireHost } from '../fleet/lookup.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';

/**
 * Refuses a host, zone or aggregate that does not exist. Call it on a client's input and not on stored hints,
 * which stay valid when something that they name is deleted.
 */
export function checkHintNames(fleet: Fleet, hints: Hints): void {
  if (hints.host !== null) requireHost(fleet, hints.host, ['hints', 'host']);
  for (const hint of ['avoidHosts', 'onlyHosts'] as const) {
    for (const idOrName of hints[hint] ?? []) requireHost(fleet, idOrName, ['hints', hint]);
  }
  const aggregates = fleet.getTable('aggregate');
  for (const hint of ['zone', 'preferredZone'] as const) {
    if (hints[hint] === null || aggregates.values().some(({ zone }) => zone === hints[hint])) continue;
    throw new DomainError('NOT_FOUND', `No aggregate has the zone "${hints[hint]}"`, { field: ['hints', hint] });
  }
  const unknownId = hints.preferredAggregates.find((id) => !aggregates.has(id));
  if (unknownId !== undefined) {
    const field = ['hints', 'preferredAggregates'];
    throw new DomainError('NOT_FOUND', `No aggregate has the id ${unknownId}`, { field });
  }
}

/** Replaces the hints that name consumers by hints that name the hosts where those run now. */
export function resolveConsumerHints(transaction: IndexTransaction, hints: Hints): Hints {
  const { sameHostAs, differentHostFrom } = hints;
  if (sameHostAs.length + differentHostFrom.length === 0) return hints;
  const getAnchorIds = (id: string): readonly string[] => transaction.getVisibleConsumer(id)?.anchorIds ?? [];
  const missingId = sameHostAs.find((id) => getAnchorIds(id).length === 0);
  if (missingId !== undefined) {
    throw new DomainError('NOT_FOUND', `No consumer has the id ${missingId}`, { field: ['hints', 'sameHostAs'] });
  }
  return {
    ...hints,
    onlyHosts: sameHostAs.length > 0 ? sameHostAs.flatMap(getAnchorIds) : hints.onlyHosts,
    avoidHosts: [...hints.avoidHosts, ...differentHostFrom.flatMap(getAnchorIds)],
    sameHostAs: [],
    differentHostFrom: [],
  };
}
