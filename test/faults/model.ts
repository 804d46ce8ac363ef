import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { Allocation, ConsumerRecord } from '../../src/domain/consumer.ts';
import type { LogEntry } from '../../src/store/log.ts';
import { formatUuid } from '../support/command-runner.ts';
import { PromiseModel } from './promises.ts';

// A fleet so small that every limit is reached constantly, and a model of it that shares no code with the server.

export const HOSTS = [1, 2, 3, 4, 5, 6].map(formatUuid);
export const HOST_CAPACITY = 10;
export const QUOTA = { projectId: 'capped', vcpu: 6 };
export const GROUP = { projectId: 'spread', name: 'apart' };
export const QUEUE = { projectId: 'queued', name: 'jobs', consumers: 3 };
/** For items with priorities, time limits and reservations. It has no maximum, so they wait for capacity. */
export const TIMED_QUEUE = 'timed';
export const PROJECTS = ['free', QUOTA.projectId, GROUP.projectId, QUEUE.projectId];

/** The final response to a client. "no" is a refusal, or an error that guarantees that nothing changed. */
export type ClientOutcome = 'yes' | 'no' | 'unknown';

export interface Attempt {
  /** Such as "create c7". No effect is requested twice, other than by a retry with the same idempotency key. */
  readonly effect: string;
  readonly outcome: ClientOutcome;
}

/** The allocation of the source and, during a move, that of the destination. */
function getEnds({ allocations, move }: ConsumerRecord): Allocation[] {
  return [...allocations, ...(move?.allocations ?? [])];
}

/** On one host, or else against a quota. A moving consumer counts with its larger end. */
export function sumVcpu(consumers: Iterable<ConsumerRecord>, hostId?: string): number {
  const getAmount = ({ providerId, resources }: Allocation) =>
    providerId === (hostId ?? providerId) ? resources[0]!.amount : 0;
  return [...consumers].reduce((sum, consumer) => sum + Math.max(...getEnds(consumer).map(getAmount)), 0);
}

function classifyChange(before: ConsumerRecord | null, after: ConsumerRecord | null): string {
  if (!before || !after) return after ? 'create' : 'release';
  if (!before.move && !after.move) return 'replace';
  if (after.move) {
    assert.deepEqual(after.allocations, before.allocations, 'starting a move changed its source');
    return 'startMoves';
  }
  if (isDeepStrictEqual(after.allocations, before.allocations)) return 'abortMoves';
  assert.deepEqual(after.allocations, before.move!.allocations, 'a move ended at neither end');
  return 'finishMoves';
}

/** Replays the log, and checks every limit after every commit. */
export class Model {
  readonly consumers = new Map<string, ConsumerRecord>();
  readonly promises = new PromiseModel();
  readonly #effects = new Set<string>();
  #last: LogEntry | undefined;
  grants = 0;

  apply(entry: LogEntry): void {
    assert.equal(entry.sequence, (this.#last?.sequence ?? 0) + 1, 'the log has a gap');
    if (this.#last) assert.equal(entry.previousId, this.#last.id, 'the log is not one chain');
    this.#last = entry;
    for (const change of entry.commands.flatMap(({ changes }) => changes)) {
      this.promises.apply(change, entry.at);
      if (change.kind === 'queueItem' && !change.before) this.#recordEffect(`enqueue ${change.after!.id}`);
      if (change.kind !== 'consumer') continue;
      const { before, after } = change;
      const { id } = (after ?? before)!;
      assert.deepEqual(before, this.consumers.get(id) ?? null, `a server had a stale ${id}`);
      if (before && after && !isDeepStrictEqual(before.eviction, after.eviction)) {
        assert.deepEqual(after, { ...before, eviction: after.eviction, updatedAt: entry.at });
      } else {
        this.#recordEffect(`${classifyChange(before, after)} ${id}`);
      }
      if (after) this.consumers.set(id, after);
      else this.consumers.delete(id);
      if (!before && after?.queue) this.grants++;
    }
    this.#checkLimits(`after commit ${entry.sequence}`);
  }

  /** Checks that every acknowledged effect is in the log, and that no refused or unrequested one is. */
  checkAgainst(history: readonly Attempt[]): void {
    for (const { effect, outcome } of history) {
      if (outcome === 'unknown') continue;
      assert.equal(this.#effects.has(effect), outcome === 'yes', `the client of "${effect}" was told ${outcome}`);
    }
    const requested = new Set(history.map(({ effect }) => effect));
    for (const effect of this.#effects) {
      assert(
        requested.has(effect) || requested.has(effect.replace('create', 'enqueue')),
        `no client requested "${effect}"`,
      );
    }
  }

  filterConsumers(test: (consumer: ConsumerRecord) => boolean): ConsumerRecord[] {
    return [...this.consumers.values()].filter(test);
  }

  #recordEffect(effect: string): void {
    assert(!this.#effects.has(effect), `"${effect}" was applied twice`);
    this.#effects.add(effect);
  }

  #checkLimits(when: string): void {
    this.promises.check([...this.consumers.values()], HOST_CAPACITY, sumVcpu);
    for (const host of HOSTS) assert(sumVcpu(this.consumers.values(), host) <= HOST_CAPACITY, `oversold ${when}`);
    assert(
      sumVcpu(this.filterConsumers((consumer) => consumer.projectId === QUOTA.projectId)) <= QUOTA.vcpu,
      `over quota ${when}`,
    );
    assert(
      this.filterConsumers((consumer) => consumer.queue === QUEUE.name).length <= QUEUE.consumers,
      `over-granted ${when}`,
    );
    const hosts = this.filterConsumers((consumer) => consumer.serverGroup === GROUP.name).flatMap((member) =>
      getEnds(member).map(({ providerId }) => providerId),
    );
    assert.equal(new Set(hosts).size, hosts.length, `anti-affinity broken ${when}`);
  }
}
