import { Gauge, Histogram, type Registry } from '@prometheus-io/client';
import { findGrantedItems } from '../domain/grants.ts';
import { compareText } from '../domain/input.ts';
import { LIMITS } from '../domain/limits.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { sumUsage } from '../fleet/usage.ts';
import { addToCount } from '../lib/maps.ts';
import type { LogEntry } from '../store/log.ts';
import type { Store } from '../store/store.ts';

/** The label value for the rows past `LIMITS.metricLabelValues`. */
const OVERFLOW_LABEL = '(others)';

interface Series<Field extends string> {
  readonly label: string;
  /** For each field of a row, its gauge, and how to merge the values of the rows past the limit. */
  readonly gauges: Record<Field, { name: string; help: string; merge?: (a: number, b: number) => number }>;
  /** Pairs of label value and row, in descending priority. */
  getRows(): (readonly [string, Record<NoInfer<Field>, number>])[];
}

/** Adds gauges that are read from the index at each scrape, with a bounded number of series. */
function addSeries<Field extends string>(registry: Registry, { label, gauges, getRows }: Series<Field>): void {
  const fields = Object.keys(gauges) as Field[];
  const collectSeries = (): void => {
    const labelled = getRows().map(
      ([key, row], rank) => [rank < LIMITS.metricLabelValues ? key : OVERFLOW_LABEL, row] as const,
    );
    for (const { field, gauge } of fieldGauges) {
      const { merge = (a, b) => a + b } = gauges[field];
      const values = new Map<string, number>();
      for (const [key, row] of labelled) values.set(key, merge(values.get(key) ?? 0, row[field]));
      gauge.reset();
      for (const [key, value] of values) gauge.set({ [label]: key }, value);
    }
  };
  // The registry collects in order, so the first gauge fills them all in one pass over the index.
  const fieldGauges = fields.map((field, index) => {
    const { name, help } = gauges[field];
    const options = { name, help, labelNames: [label], registers: [registry] };
    return { field, gauge: new Gauge(index === 0 ? { ...options, collect: collectSeries } : options) };
  });
}

export function measureFleet(registry: Registry, store: Store): void {
  addSeries(registry, {
    label: 'resource_class',
    gauges: {
      capacity: { name: 'berth_resource_capacity', help: 'Allocatable capacity, in the unit of the class.' },
      used: { name: 'berth_resource_used', help: 'What consumers hold, in the unit of the class.' },
      free: { name: 'berth_resource_free', help: 'Unused capacity of providers that are not cordoned.' },
      cordoned: { name: 'berth_resource_cordoned', help: 'Unused capacity of cordoned providers.' },
    },
    getRows() {
      const custom = store.fleet.getTable('resourceClass');
      return sumUsage(store.fleet.trees.providers)
        .sort((a, b) => Number(custom.has(a.resourceClass)) - Number(custom.has(b.resourceClass)))
        .map((usage) => [usage.resourceClass, usage]);
    },
  });
  addSeries(registry, {
    label: 'queue',
    gauges: {
      waiting: { name: 'berth_queue_waiting_items', help: 'Items that wait.' },
      granted: { name: 'berth_queue_granted_items', help: 'Consumers that the queue granted and that still exist.' },
      longestWait: { name: 'berth_queue_longest_wait_seconds', help: 'Age of the oldest item.', merge: Math.max },
    },
    getRows: () => getQueueRows(store.fleet, store.now()),
  });
}

function getQueueRows(fleet: Fleet, now: number): [string, Record<'waiting' | 'granted' | 'longestWait', number>][] {
  const waiting = new Map<string, number>();
  const oldest = new Map<string, number>();
  for (const { queue, createdAt } of fleet.getTable('queueItem').values()) {
    addToCount(waiting, queue, 1);
    if (createdAt < (oldest.get(queue) ?? now)) oldest.set(queue, createdAt);
  }
  // By name and not by backlog, so that the same queues have series from one scrape to the next.
  return [...fleet.getTable('queue').keys()].sort(compareText).map((name) => [
    name,
    {
      waiting: waiting.get(name) ?? 0,
      granted: fleet.usage.queues.get(name)?.consumerCount ?? 0,
      longestWait: (now - (oldest.get(name) ?? now)) / 1000,
    },
  ]);
}

/** Returns the commit listener that updates the histogram. Every server receives every commit, so each reports all grants. */
export function measureQueueWaits(registry: Registry): (entry: LogEntry) => void {
  const waits = new Histogram({
    name: 'berth_queue_wait_seconds',
    help: 'Time from enqueue to grant, on any server.',
    buckets: [0.1, 1, 10, 60, 300, 1800, 7200, 86_400],
    registers: [registry],
  });
  return ({ at, commands }) => {
    for (const { changes } of commands) {
      for (const item of findGrantedItems(changes)) waits.observe(Math.max(0, at - item.createdAt) / 1000);
    }
  };
}
