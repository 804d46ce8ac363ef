import type { Allocation, ConsumerRecord } from './consumer.ts';
import { type ResourceAmount, subtractResources, sumResources } from './resources.ts';

// How a moving consumer is counted. Example: it moves from 4 VCPU on host a to 6 VCPU on host b, and keeps 10 DISK_GB
// on a shared pool. It occupies 4 VCPU on a, 6 on b and 10 DISK_GB, and is charged 6 VCPU and 10 DISK_GB.

type MovableConsumer = Pick<ConsumerRecord, 'allocations' | 'move'>;

/** For each provider of the destination, the amounts by which it exceeds the source on that provider. */
export function getDestinationExcess({ allocations, move }: MovableConsumer): Allocation[] {
  if (!move) return [];
  const sourceByProvider = Map.groupBy(allocations, ({ providerId }) => providerId);
  return Array.from(
    Map.groupBy(move.allocations, ({ providerId }) => providerId),
    ([providerId, destination]) => ({
      group: '',
      providerId,
      resources: subtractResources(sumResources(destination), sumResources(sourceByProvider.get(providerId) ?? [])),
    }),
  );
}

/** What counts against provider capacity: both ends of a move, and the larger amount where they share a provider. */
export function getOccupiedAllocations(consumer: MovableConsumer): readonly Allocation[] {
  return consumer.move ? [...consumer.allocations, ...getDestinationExcess(consumer)] : consumer.allocations;
}

/** The amounts by which a move grows the consumer. */
export function getResizeExcess({ allocations, move }: MovableConsumer): ResourceAmount[] {
  return move ? subtractResources(sumResources(move.allocations), sumResources(allocations)) : [];
}

/** What counts against quotas and queue limits: the larger end in each class, so that either outcome is within them. */
export function getChargedResources(consumer: MovableConsumer): readonly Pick<Allocation, 'resources'>[] {
  return consumer.move ? [...consumer.allocations, { resources: getResizeExcess(consumer) }] : consumer.allocations;
}
