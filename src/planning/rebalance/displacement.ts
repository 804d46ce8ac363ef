import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { Host } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import type { Effort } from '../../packing/effort.ts';
import type { HostStates } from './host-states.ts';
import type { MoveSequence } from './move-sequence.ts';

const MAX_HOSTS_EXAMINED = 200;

/** Consumers after whose departure the totals of `host` hold another consumer at no loss. */
export interface Displacement {
  readonly host: Host;
  readonly consumers: readonly ConsumerRecord[];
}

/**
 * Ways to make space for `consumer` on a random sample of other hosts, with the fewest and smallest moves first.
 * Unlike `Relocator`, it makes space up to the objective's limit and not the capacity, and each call may differ.
 */
export function findDisplacements(
  sequence: MoveSequence,
  states: HostStates,
  consumer: ConsumerRecord,
  { random }: Effort,
): Displacement[] {
  const { hosts, profiles, simulation } = sequence;
  const { table } = simulation;
  const { sizes, constraintClass } = profiles.getProfile(consumer);
  const source = simulation.getHost(consumer);
  const getSize = (other: ConsumerRecord): number => profiles.getProfile(other).size;
  const fitsWithout = (host: Host, others: readonly ConsumerRecord[]): boolean => {
    const otherSizes = others.map((other) => profiles.getProfile(other).sizes);
    const netSizes = sizes.map((size, dimension) =>
      otherSizes.reduce((net, row) => net - (row[dimension] as number), size),
    );
    return (
      table.mayFit({ sizes: netSizes }, host) &&
      states.objective.estimateHostCost(host, netSizes, 1) <= states.getState(host).cost
    );
  };

  states.refresh();
  const start = random(hosts.length);
  const sample = [
    ...hosts.slice(start, start + MAX_HOSTS_EXAMINED),
    ...hosts.slice(0, Math.min(start, Math.max(0, start + MAX_HOSTS_EXAMINED - hosts.length))),
  ];
  return sample
    .flatMap((host) => {
      const residents = sequence
        .getEvictableConsumers(host)
        .filter((other) => profiles.getProfile(other).constraintClass !== constraintClass);
      if (host === source || !host.isEnabled || !fitsWithout(host, residents)) return [];
      // Each resident stays if the others make enough space. Small ones are asked first, so that few must leave.
      const keys = new Map(residents.map((other) => [other, getSize(other) * (1 + random(4))]));
      const consumers = residents
        .toSorted((a, b) => (keys.get(a) as number) - (keys.get(b) as number))
        .reduce((leaving, resident) => {
          const rest = leaving.filter((other) => other !== resident);
          return rest.length > 0 && fitsWithout(host, rest) ? rest : leaving;
        }, residents);
      return consumers.length > 0 ? { host, consumers, size: sum(consumers.map(getSize)) } : [];
    })
    .sort((a, b) => a.consumers.length - b.consumers.length || a.size - b.size);
}
