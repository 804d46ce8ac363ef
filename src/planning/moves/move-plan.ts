import type { Unplaced } from '../../commands/schedule-batch.ts';
import type { Allocation, ConsumerRecord } from '../../domain/consumer.ts';
import { LIMITS } from '../../domain/limits.ts';
import { getHintConsumerIds } from '../../domain/scheduling-request.ts';
import { formatServerGroupKey } from '../../domain/server-group.ts';
import type { Fleet } from '../../fleet/fleet.ts';

export interface PlannedMove {
  readonly consumerId: string;
  readonly sourceAnchorIds: readonly string[];
  /** At the destination. */
  readonly allocations: readonly Allocation[];
}

export interface MovePlan {
  /** The moves of one stage can run concurrently, once the earlier stages have finished. */
  readonly stages: readonly (readonly PlannedMove[])[];
  readonly unplaced: readonly Unplaced[];
  readonly objectiveBefore: number;
  readonly objectiveAfter: number;
}

/** Moves that must start together: one consumer's, or those of a whole affinity group. */
export type MoveStep = readonly { readonly before: ConsumerRecord; readonly after: ConsumerRecord }[];

/**
 * Groups `steps`, which are valid one after another, into concurrent stages. A step goes in the stage after the last
 * earlier step that releases something that it acquires, and the steps that acquire one thing keep their order. So no
 * move meets more usage than it did in the sequence.
 *
 * For example, "a leaves h1; b enters h1; c enters h2" becomes the stages [a, c] and [b].
 */
export function stageMoves(fleet: Fleet, steps: readonly MoveStep[]): PlannedMove[][] {
  const stages: PlannedMove[][] = [];
  /** By host, anti-affinity domain or consumer id. */
  const earliestStages = new Map<string, number>();
  const raiseEarliestStage = (keys: readonly string[], stage: number): void => {
    for (const key of keys) earliestStages.set(key, Math.max(stage, earliestStages.get(key) ?? 0));
  };
  for (const step of steps) {
    const acquiredKeys = getAcquiredKeys(fleet, step);
    let stage = acquiredKeys.reduce((latest, key) => Math.max(latest, earliestStages.get(key) ?? 0), 0);
    while (stage < stages.length && (stages[stage]?.length ?? 0) + step.length > LIMITS.movesPerCall) stage++;
    const moves = stages[stage] ?? [];
    stages[stage] = moves;
    raiseEarliestStage(acquiredKeys, stage);
    raiseEarliestStage(getReleasedKeys(fleet, step), stage + 1);
    for (const { before, after } of step) {
      moves.push({ consumerId: after.id, sourceAnchorIds: before.anchorIds, allocations: after.allocations });
    }
  }
  return stages;
}

/** A step can depend on an earlier one only if it acquires a key that the earlier one releases. */
export function getAcquiredKeys(fleet: Fleet, step: MoveStep): string[] {
  return step.flatMap(({ before, after }) => [
    after.id,
    ...getHintConsumerIds(after.hints),
    ...getResourceKeys(fleet, after, before),
  ]);
}

export function getReleasedKeys(fleet: Fleet, step: MoveStep): string[] {
  return step.flatMap(({ before, after }) => [before.id, ...getResourceKeys(fleet, before, after)]);
}

/** The hosts and anti-affinity domains that one `end` of a move occupies, except allocations that both ends have. */
function getResourceKeys(fleet: Fleet, end: ConsumerRecord, otherEnd: ConsumerRecord): string[] {
  const formatTotal = ({ allocations }: ConsumerRecord, id: string): string =>
    JSON.stringify(allocations.flatMap(({ providerId, resources }) => (providerId === id ? resources : [])));
  const providerIds = end.allocations
    .map(({ providerId }) => providerId)
    .filter((id) => formatTotal(end, id) !== formatTotal(otherEnd, id));
  const hostKeys = fleet.getHosts(providerIds).map(({ root }) => `host\0${root.id}`);

  const groupKey = formatServerGroupKey(end.projectId, end.serverGroup ?? '');
  const group = fleet.getTable('serverGroup').get(groupKey);
  if (group?.policy !== 'ANTI_AFFINITY') return hostKeys;
  return [
    ...hostKeys,
    ...fleet.serverGroups
      .getAnchorDomains(end.anchorIds, group.domain)
      .values()
      .map((domain) => `${groupKey}\0${domain}`),
  ];
}
