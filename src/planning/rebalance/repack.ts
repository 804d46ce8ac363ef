import type { ConsumerRecord } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import type { Host } from '../../fleet/provider.ts';
import { range } from '../../lib/numbers.ts';
import type { Effort } from '../../packing/effort.ts';
import { buildProblem } from '../../packing/model.ts';
import type { Packing } from '../../packing/solver/packing.ts';
import { NONE, type Problem } from '../../packing/solver/problem.ts';
import { Trial } from '../../packing/trial.ts';
import { restoreUnplacedRequest } from '../stored-consumers.ts';
import type { MoveSequence } from './move-sequence.ts';
import { isInUse } from './objectives.ts';

/** Consumers as the items of a vector bin packing problem, whose hosts are numbered by position. */
export interface Repacking {
  readonly problem: Problem;
  /** The resource class of each dimension. */
  readonly classes: readonly string[];
  /** The current host of each item. */
  readonly sources: readonly number[];
  /** Equal for interchangeable items. */
  readonly shapes: readonly number[];
}

/**
 * Removes up to `maxCount` consumers, from the first of `sourceHosts`, while `solve` packs them again with the solvers
 * of batches. Returns the target host of each that must move.
 */
export function findRepackingTargets(
  sequence: MoveSequence,
  sourceHosts: readonly Host[],
  maxCount: number,
  solve: (repacking: Repacking) => Packing,
): Map<string, Host> {
  const { transaction, scheduler } = sequence.simulation;
  const consumers = selectConsumers(sequence, sourceHosts, maxCount).flatMap((consumer) => {
    const request = restoreUnplacedRequest(transaction, consumer);
    return request ? { id: consumer.id, request, source: sequence.simulation.getHost(consumer).position } : [];
  });
  if (consumers.length === 0) return new Map();
  return transaction.runAndRollback(() => {
    for (const { id } of consumers) transaction.remove('consumer', id);
    const requests = consumers.map(({ request }) => request);
    const trial = new Trial(transaction, requests, scheduler, { isHypothetical: true });
    const relaxation = buildProblem(
      trial,
      trial.items.map((item) => [item]),
    );
    const coveredHosts = new Set(sequence.hosts.map(({ position }) => position));
    const problem: Problem = {
      ...relaxation,
      freeCapacities: relaxation.freeCapacities.map((free, offset) =>
        coveredHosts.has(Math.floor(offset / relaxation.dimensions)) ? free : 0,
      ),
      occupiedHosts: new Set(sequence.hosts.filter(isInUse).map(({ position }) => position)),
    };
    const sources = consumers.map(({ source }) => source);
    const shapes = trial.items.map(({ shape }) => shape);
    const packing = solve({ problem, classes: trial.classes, sources, shapes });
    relabelItems(packing, sources, shapes);
    return new Map(
      range(consumers.length)
        .filter((item) => ![NONE, sources[item]].includes(packing.hostByItem[item]))
        .map((item) => [consumers[item]?.id as string, trial.hosts[packing.hostByItem[item] as number] as Host]),
    );
  });
}

/** Members of affinity groups stay, because they move together. */
function selectConsumers({ simulation }: MoveSequence, hosts: readonly Host[], maxCount: number): ConsumerRecord[] {
  const isRepackable = (consumer: ConsumerRecord): boolean =>
    consumer.anchorIds.length === 1 &&
    simulation.isDisplaceable(consumer) &&
    simulation.getServerGroup(consumer)?.policy !== 'AFFINITY';
  const selected: ConsumerRecord[] = [];
  for (const host of hosts) {
    const consumers = simulation.getConsumersOn(host).filter(isRepackable);
    if (selected.length + consumers.length > maxCount) break;
    selected.push(...consumers);
  }
  return selected;
}

/** Exchanges the targets of items of one shape, so that each stays on its host if that is the target of any. */
function relabelItems(packing: Packing, sources: readonly number[], shapes: readonly number[]): void {
  for (const [item, source] of sources.entries()) {
    const target = packing.hostByItem[item] as number;
    const twin = packing.itemsOn[source]?.find((other) => shapes[other] === shapes[item] && sources[other] !== source);
    if (twin === undefined || target === source) continue;
    packing.move(twin, target);
    packing.move(item, source);
  }
}

/**
 * Moves consumers to their `targets` as capacity becomes free.
 * If all remaining consumers wait for each other, one that occupies a target first moves to a temporary host.
 */
export function moveToTargets(
  sequence: MoveSequence,
  targets: Map<string, Host>,
  effort: Effort,
  afterMove?: () => void,
): void {
  const { simulation, profiles, hosts } = sequence;
  const moveConsumer = (id: string, host: Host): boolean => {
    const consumer = simulation.getConsumer(id);
    if (!simulation.table.mayFit(profiles.getProfile(consumer), host) || sequence.steps.length >= sequence.maxMoves)
      return false;
    const selector = simulation.createSelector(consumer);
    if (selector instanceof DomainError || selector.currentHosts.includes(host)) return false;
    if (!sequence.findCandidates(selector, host).some((candidate) => simulation.moveConsumer(id, candidate)))
      return false;
    sequence.addSavepoint();
    afterMove?.();
    return true;
  };

  while (targets.size > 0) {
    const pendingCount = targets.size;
    for (const [id, host] of targets) {
      if (effort.timeLeftMs() <= 0) return;
      if (moveConsumer(id, host)) targets.delete(id);
    }
    if (targets.size < pendingCount) continue;

    const awaitedHosts = new Set(targets.values());
    const blockerIds = awaitedHosts
      .values()
      .flatMap((host) => simulation.getConsumersOn(host).map(({ id }) => id))
      .filter((id) => targets.has(id) && !simulation.hasMoved(id));
    const temporaryHosts = hosts.toSorted((a, b) => Number(awaitedHosts.has(a)) - Number(awaitedHosts.has(b)));
    if (!blockerIds.some((id) => temporaryHosts.some((host) => moveConsumer(id, host)))) break;
  }
}
