import { claimAllocations } from '../../src/commands/claim.ts';
import type { Command } from '../../src/commands/command.ts';
import { enqueueItems } from '../../src/commands/enqueue.ts';
import { setQueue } from '../../src/commands/queues.ts';
import { cancelQueueItems, releaseConsumers } from '../../src/commands/release.ts';
import { FleetServices } from '../../src/commands/services.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { type Change, invertChange } from '../../src/domain/change.ts';
import type { ConsumerRecord } from '../../src/domain/consumer.ts';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { Fleet } from '../../src/fleet/fleet.ts';
import { IndexTransaction } from '../../src/fleet/transaction.ts';
import { QueueStatusReader } from '../../src/queues/status-reader.ts';
import { getProviderId } from '../support/fleet.ts';

export interface HostSpec {
  name: string;
  cpu: number;
  memory: number;
  hasTrait: boolean;
}

/** `size` equal items: a gang, if it is more than one. */
export interface Job {
  id: string;
  queue: string;
  cpu: number;
  memory: number;
  hasTrait: boolean;
  size: number;
  priority: number;
  preemptible?: boolean;
  maxRunSeconds?: number;
  startAt?: number;
}

export function buildJob(queue: string, id: string, fields: Partial<Job> = {}): Job {
  return { id, queue, cpu: 1, memory: 1, hasTrait: false, size: 1, priority: 0, ...fields };
}

export function buildJobs(queue: string, count: number, fields: Partial<Job> = {}): Job[] {
  return Array.from({ length: count }, (_, index) => buildJob(queue, `${queue}-${index}`, fields));
}

export function getItemIds({ id, size }: Job): string[] {
  return Array.from({ length: size }, (_, index) => `${id}/${index}`);
}

/**
 * Queues on an in-memory index with a virtual clock. Like the store, it grants after each command,
 * and rolls back and reapplies every commit.
 */
export class QueueHarness {
  readonly fleet = new Fleet();
  readonly services = new FleetServices(this.fleet);
  readonly consumers = new Map<string, ConsumerRecord>();
  now = 0;
  /** The work of each call of `grant` that followed a command. */
  readonly grantWork: number[] = [];
  /** Is called with the changes of each commit. */
  listener: ((changes: readonly Change[]) => void) | undefined;
  readonly #workLimit: number;

  constructor(hosts: readonly HostSpec[], workLimit = Infinity) {
    this.#workLimit = workLimit;
    this.sync(hosts);
  }

  sync(hosts: readonly HostSpec[]): void {
    const trees = hosts.map(({ name, cpu, memory, hasTrait }) => ({
      id: getProviderId(name),
      name,
      traits: hasTrait ? ['HW_CPU_X86_AVX2'] : [],
      inventories: [
        { resourceClass: 'VCPU', total: cpu },
        { resourceClass: 'MEMORY_MB', total: memory },
      ],
    }));
    if (trees.length > 0) this.commit(syncProviderTrees({ trees }));
  }

  setQueue(input: Parameters<typeof setQueue>[0]): void {
    this.commit(setQueue(input));
  }

  enqueue(jobs: readonly Job[]): void {
    const items = jobs.flatMap((job) =>
      getItemIds(job).map((id) => ({
        queue: job.queue,
        priority: job.priority,
        gang: job.size > 1 ? job.id : null,
        maxRunSeconds: job.maxRunSeconds,
        startAt: job.startAt,
        consumer: { id, projectId: 'project', userId: 'user', preemptible: job.preemptible },
        request: {
          query: `resources=VCPU:${job.cpu},MEMORY_MB:${job.memory}${job.hasTrait ? '&required=HW_CPU_X86_AVX2' : ''}`,
        },
      })),
    );
    this.enqueueItems(items);
  }

  enqueueItems(items: Parameters<typeof enqueueItems>[0]['items']): void {
    this.commit(enqueueItems({ items }, { mayCreateQueues: true }));
  }

  release(...consumerIds: string[]): void {
    this.commit(releaseConsumers({ consumerIds }));
  }

  cancel(...consumerIds: string[]): void {
    this.commit(cancelQueueItems({ consumerIds }));
  }

  /** A direct claim of VCPU. */
  claim(id: string, host: string, amount = 1): void {
    const allocations = [{ providerId: getProviderId(host), resources: [{ resourceClass: 'VCPU', amount }] }];
    this.commit(
      claimAllocations({ claims: [{ consumer: { id, projectId: 'project', userId: 'user' }, allocations }] }),
    );
  }

  /** Sets the clock, and runs the timer as the server does. */
  advanceTo(now: number): void {
    this.now = now;
    if (this.services.queues.nextTimerAt <= now) this.commit({ name: 'timer', run: () => null });
  }

  /** The ids of a queue's grants, oldest first. */
  getGrantIds(queue: string): string[] {
    return [...this.consumers.values()].filter((consumer) => consumer.queue === queue).map(({ id }) => id);
  }

  get hostsByConsumer(): Record<string, string> {
    return Object.fromEntries([...this.consumers.values()].map(({ id, anchorIds }) => [id, anchorIds[0]!]));
  }

  get status(): QueueStatusReader {
    return new QueueStatusReader(this.services.queues, { projectId: null, now: this.now, charge() {} });
  }

  getBlockerKind(id: string): string | undefined {
    const item = this.fleet.getTable('queueItem').get(id);
    return item && this.status.getBlocker(item)?.kind;
  }

  /** What a server that started now would change at once. */
  getChangesAfterRestart(): readonly Change[] {
    const restarted = new QueueHarness([]);
    restarted.now = this.now;
    const loading = restarted.#begin();
    for (const { record } of this.fleet.trees.providers) loading.put('provider', record);
    for (const consumer of this.consumers.values()) loading.put('consumer', consumer);
    for (const kind of ['queue', 'queueItem', 'quota', 'serverGroup'] as const) {
      for (const record of this.fleet.getTable(kind).values()) loading.put(kind, record);
    }
    const granting = restarted.#begin();
    restarted.services.queues.grant(granting, Infinity);
    return granting.changes;
  }

  /** With `isAborted`, the commit fails after granting, as when the database refuses it. */
  commit<Result>(command: Command<Result>, { isAborted = false } = {}): Result {
    const transaction = this.#begin();
    const result = transaction.runAtomically(() => command.run(transaction, this.services));
    for (let isFinished = false; !isFinished;) {
      const step = this.services.queues.grant(transaction, this.#workLimit);
      this.grantWork.push(step.work);
      isFinished = step.isFinished;
    }
    if (isAborted) {
      transaction.rollback();
      return result;
    }
    for (const change of transaction.changes.toReversed()) this.fleet.apply(invertChange(change));
    for (const change of transaction.changes) this.fleet.apply(change);
    this.listener?.(transaction.changes);
    return result;
  }

  #begin(): IndexTransaction {
    return new IndexTransaction(this.fleet, {
      actor: SYSTEM_ACTOR,
      now: this.now,
      generateId: () => crypto.randomUUID(),
      consumers: this.consumers,
    });
  }
}
