import type { ConsumerRecord } from '../../domain/consumer.ts';
import type { IndexTransaction } from '../../fleet/transaction.ts';
import { ProviderAmounts } from '../../fleet/usage-index.ts';
import type { UsageModel } from '../../fleet/usage-overlay.ts';
import type { Entry } from '../entry.ts';
import type { ScanContext } from '../queue-cursor.ts';
import { createFitTest } from '../set-aside-planner.ts';
import { arePlacementsValid, getSetAside, putSetAside } from '../set-asides.ts';
import { type Binding, createBinding, createTimelineModel } from '../usage-models.ts';
import { createReleaseModel, findNeededUnits } from './victim-search.ts';

/** Sets or clears a consumer's eviction. Its generation is unchanged, because its allocations are. */
export function putEviction(
  transaction: IndexTransaction,
  consumer: ConsumerRecord,
  eviction: ConsumerRecord['eviction'],
): void {
  transaction.addLoadedConsumer(consumer);
  transaction.put('consumer', { ...consumer, eviction, updatedAt: transaction.now });
}

/** The usage that `entry` faces once the victims of the older pre-emptors have been released. */
export function createBaseModel({ fleet }: ScanContext, binds: Binding): UsageModel {
  const released = new ProviderAmounts();
  for (const [preemptorId, victims] of fleet.preemptible.byPreemptor.groups) {
    const preemptor = fleet.timeline.owners.get(preemptorId);
    if (preemptor && binds(preemptor)) for (const { allocations } of victims.values()) released.add(allocations);
  }
  // The start time is unknown, so every promise counts, and no run deadline does.
  return createReleaseModel(
    createTimelineModel(fleet, { startAt: -Infinity, endAt: Infinity, overdueAt: Infinity, binds }),
    released,
  );
}

/** Withdraws the evictions that `entry` no longer needs, or all of them if they would no longer let it start. */
export function reviewEvictions(context: ScanContext, entry: Entry): void {
  const { fleet, transaction } = context;
  const placements = getSetAside(fleet, entry)?.places ?? [];
  const victims = [...fleet.preemptible.byPreemptor.get(entry.item.id).values()];
  const base = createBaseModel(context, createBinding(fleet, entry.item));
  const released = new ProviderAmounts();
  for (const { allocations, preemptible } of victims) if (preemptible) released.add(allocations);
  if (
    !arePlacementsValid(context, entry, placements) ||
    !createFitTest(fleet, placements)(createReleaseModel(base, released))
  ) {
    putSetAside(context, entry, null);
    return;
  }
  // Once a gang is told to stop, some members may have stopped, so the others are not spared.
  const singles = victims
    .filter(({ grant }) => !grant?.gangKey)
    .sort((a, b) => Number(a.preemptible) - Number(b.preemptible));
  for (const { allocations, preemptible } of singles) if (preemptible) released.add(allocations, -1);
  const needed = new Set(
    findNeededUnits(
      context,
      placements,
      singles.map((victim) => [victim]),
      createReleaseModel(base, released),
    ).flat(),
  );
  for (const victim of singles) if (!needed.has(victim)) putEviction(transaction, victim, null);
}

/** Withdraws the evictions whose pre-emptor was granted, was cancelled, or has lost its set-aside. */
export function withdrawOrphanedEvictions(transaction: IndexTransaction): void {
  const { preemptible, timeline } = transaction.fleet;
  for (const [preemptorId, victims] of [...preemptible.byPreemptor.groups]) {
    if (timeline.owners.get(preemptorId)?.setAside?.isPreemption) continue;
    for (const victim of [...victims.values()]) putEviction(transaction, victim, null);
  }
}
