import type { ConsumerRecord, ProviderTotal } from '../domain/consumer.ts';
import { getChargedResources } from '../domain/move.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import { addToCount } from '../lib/maps.ts';

/** The usage of a set of consumers. */
export class UsageTotals {
  consumerCount = 0;
  readonly resources = new Map<string, number>();

  /** `sign` is -1 to subtract. */
  add(consumerCount: number, parts: Iterable<{ readonly resources: readonly ResourceAmount[] }>, sign = 1): void {
    this.consumerCount += sign * consumerCount;
    for (const { resources } of parts) {
      for (const { resourceClass, amount } of resources) addToCount(this.resources, resourceClass, sign * amount);
    }
  }

  get isEmpty(): boolean {
    return this.consumerCount === 0 && this.resources.size === 0;
  }

  get amounts(): ResourceAmount[] {
    return Array.from(this.resources, ([resourceClass, amount]) => ({ resourceClass, amount }));
  }
}

export type ConsumerOwner = Pick<ConsumerRecord, 'projectId' | 'userId' | 'type'>;

/** The usage of one user's consumers of one type in a project. */
class UserUsageTotals extends UsageTotals {
  readonly userId: string;
  readonly type: string | null;

  constructor(userId: string, type: string | null) {
    super();
    this.userId = userId;
    this.type = type;
  }
}

class ProjectUsageTotals extends UsageTotals {
  readonly byUserAndType = new Map<string, UserUsageTotals>();
}

/** The usage of a set of consumers on each provider. */
export class ProviderAmounts {
  /** By class, then by provider id. */
  readonly byClass = new Map<string, Map<string, number>>();

  get(providerId: string, resourceClass: string): number {
    return this.byClass.get(resourceClass)?.get(providerId) ?? 0;
  }

  /** `multiplier` is -1 to subtract. */
  add(allocations: readonly ProviderTotal[], multiplier = 1): void {
    for (const { providerId, resources } of allocations) {
      for (const { resourceClass, amount } of resources) {
        const amounts = this.byClass.getOrInsertComputed(resourceClass, () => new Map());
        addToCount(amounts, providerId, multiplier * amount);
      }
    }
  }
}

class QueueUsageTotals extends UsageTotals {
  readonly byProvider = new ProviderAmounts();
  /** Consumers by project. */
  readonly byProject = new Map<string, number>();
  /** Consumers by the id of their anchoring provider. */
  readonly byAnchor = new Map<string, number>();
}

/** Usage by project and by queue. Those without consumers are absent. */
export class UsageIndex {
  readonly projects = new Map<string, ProjectUsageTotals>();
  readonly queues = new Map<string, QueueUsageTotals>();
  /** The usage of all queues together. */
  readonly granted = new ProviderAmounts();

  addToProject({ projectId, userId, type }: ConsumerOwner, ...usage: Parameters<UsageTotals['add']>): void {
    const project = this.projects.getOrInsertComputed(projectId, () => new ProjectUsageTotals());
    const key = `${userId}\0${type ?? ''}`;
    const userTotals = project.byUserAndType.getOrInsertComputed(key, () => new UserUsageTotals(userId, type));
    project.add(...usage);
    userTotals.add(...usage);
    if (userTotals.isEmpty) project.byUserAndType.delete(key);
    if (project.isEmpty) this.projects.delete(projectId);
  }

  addToQueue(consumer: ConsumerRecord, sign: number): void {
    const { queue, projectId, allocations, anchorIds } = consumer;
    if (queue === null) return;
    const totals = this.queues.getOrInsertComputed(queue, () => new QueueUsageTotals());
    totals.add(1, getChargedResources(consumer), sign);
    totals.byProvider.add(allocations, sign);
    this.granted.add(allocations, sign);
    addToCount(totals.byProject, projectId, sign);
    for (const id of anchorIds) addToCount(totals.byAnchor, id, sign);
    if (totals.consumerCount === 0) this.queues.delete(queue);
  }
}
