import { type Account, listAccounts } from '../fleet/accounts.ts';
import { type ExceededLimit, findExceededLimit } from '../fleet/resource-limits.ts';
import type { TimelineView } from '../fleet/timeline-track.ts';
import type { GrantContext } from './context.ts';
import type { Demand, Entry } from './entry.ts';

// Admission enforces quotas and maxima. These functions predict its verdict, so that no host is searched in vain.

export interface ExceededAccount extends ExceededLimit {
  readonly account: Account;
}

/** The accounts of one project in one queue, for demands that start now. Create a new one after each grant. */
export class LimitChecker {
  readonly #accountsByRunMs = new Map<number, readonly Account[]>();
  readonly #context: GrantContext;
  readonly #queueName: string;
  readonly #projectId: string;

  constructor(context: GrantContext, queueName: string, projectId: string) {
    this.#context = context;
    this.#queueName = queueName;
    this.#projectId = projectId;
  }

  /** The limit that `demand` exceeds even with no other usage. */
  findExceededAlone(demand: Demand): ExceededAccount | undefined {
    return findFirst(this.#getAccounts(Infinity), ({ limit }) => findExceededByDemand(limit, demand));
  }

  /** The limit that `demand` would exceed now, if the totals of `entryAhead` are kept free. */
  findExceeded(demand: Demand, entryAhead?: Entry): ExceededAccount | undefined {
    const exceeded = findFirst(this.#getAccounts(demand.maxRunMs), ({ kind, limit, usages }) => {
      const kept = kind === 'queue' || entryAhead?.projectId === this.#projectId ? entryAhead : undefined;
      return findExceededByDemand(limit, demand, kept?.totals, kept?.traitTotals, ...usages);
    });
    if (exceeded) this.#context.isLimited = true;
    return exceeded;
  }

  #getAccounts(maxRunMs: number): readonly Account[] {
    const { fleet, transaction, pending } = this.#context;
    // The run time matters only against reservations.
    return this.#accountsByRunMs.getOrInsertComputed(pending.reservations.first ? maxRunMs : Infinity, (runMs) =>
      listAccounts(fleet, this.#projectId, this.#queueName, { startAt: -Infinity, endAt: transaction.now + runMs }),
    );
  }
}

/** The limit that `entry` would exceed at some time during `view`. */
export function findExceededDuring(
  { fleet }: GrantContext,
  entry: Entry,
  view: TimelineView,
): ExceededAccount | undefined {
  return findFirst(listAccounts(fleet, entry.projectId, entry.item.queue, view), ({ limit, usages }) =>
    findExceededByDemand(limit, entry, ...usages),
  );
}

export function describeLimit({ account, maximum, name }: ExceededAccount, queueName: string): string {
  const ofQueue = account.name === queueName ? "The queue's maximum" : `The maximum of queue "${account.name}"`;
  return `${account.kind === 'project' ? "The project's quota" : ofQueue} is ${maximum} ${name}`;
}

function findExceededByDemand(
  limit: Account['limit'],
  { totals, traitTotals }: Demand,
  ...usages: Account['usages']
): ExceededLimit | undefined {
  return (
    findExceededLimit(limit, totals, ...usages) ?? (traitTotals && findExceededLimit(limit, traitTotals, ...usages))
  );
}

function findFirst(
  accounts: readonly Account[],
  check: (account: Account) => ExceededLimit | undefined,
): ExceededAccount | undefined {
  for (const account of accounts) {
    const exceeded = check(account);
    if (exceeded) return { ...exceeded, account };
  }
  return undefined;
}
