import type { ConsumerRecord } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import { selectAnchorIds } from '../../fleet/admission.ts';
import type { Host } from '../../fleet/provider.ts';
import type { Effort } from '../../packing/effort.ts';
import type { MoveStep } from '../moves/move-plan.ts';
import type { HostStates } from './host-states.ts';
import type { MoveSequence } from './move-sequence.ts';

/** A host's totals may promise no loss where its tree has one. So this many of the weighers' choices are tried. */
const MAX_HOSTS_TRIED = 4;
/** The destinations of this many consumers are selected even after the time limit. */
const MIN_REDIRECTED_COUNT = 50;

/**
 * The steps of `sequence`, with each consumer's final destination replaced by the host that `schedule` would select
 * among those where it costs no more. It compares final states, so the result must be validated in order.
 */
export function selectPolicyDestinations(sequence: MoveSequence, states: HostStates, effort: Effort): MoveStep[] {
  const { simulation } = sequence;
  /** The sources of this and all later steps. Any other host has at least its final free capacity at this step. */
  const laterSources = new Set<Host>();
  const laterMovedIds = new Set<string>();
  const redirectStep = (step: MoveStep): MoveStep => {
    for (const { before } of step) laterSources.add(simulation.getHost(before));
    const [move] = step;
    const isRedirectable =
      move &&
      step.length === 1 &&
      !laterMovedIds.has(move.after.id) &&
      simulation.getHost(move.before) !== simulation.getHost(move.after) &&
      (laterMovedIds.size < MIN_REDIRECTED_COUNT || effort.timeLeftMs() > 0);
    for (const { after } of step) laterMovedIds.add(after.id);
    return isRedirectable ? [{ ...move, after: redirectMove(sequence, states, move, laterSources) }] : step;
  };
  return simulation.transaction.runAndRollback(() => sequence.steps.toReversed().map(redirectStep).reverse());
}

/** Stores and returns the consumer's record at its preferred destination. */
function redirectMove(
  sequence: MoveSequence,
  states: HostStates,
  { before, after }: MoveStep[number],
  excludedHosts: ReadonlySet<Host>,
): ConsumerRecord {
  const { simulation, profiles } = sequence;
  const { transaction } = simulation;
  const { sizes } = profiles.getProfile(after);
  const destination = simulation.getHost(after);
  const maxCost = states.totalCost;
  const rejectedHosts = new Set<Host>();
  const isIncluded = (host: Host): boolean =>
    host === destination ||
    (sequence.coversHost(host) &&
      !excludedHosts.has(host) &&
      !rejectedHosts.has(host) &&
      states.objective.estimateHostCost(host, sizes, 1) <= states.getState(host).cost);

  // The selector would keep the consumer on its current host, so that must be the source, which is excluded.
  const atSource = { ...after, allocations: before.allocations, anchorIds: before.anchorIds };
  while (rejectedHosts.size < MAX_HOSTS_TRIED) {
    transaction.put('consumer', atSource);
    const selector = simulation.createSelector(atSource);
    if (selector instanceof DomainError) break;
    const host = selector.runWithoutConsumer(() => selector.selectBestAmong(isIncluded))?.host;
    if (!host || host === destination) break;
    for (const { allocations, totals } of sequence.findCandidates(selector, host)) {
      const redirected = { ...after, allocations, anchorIds: selectAnchorIds(totals.map(({ provider }) => provider)) };
      transaction.put('consumer', redirected);
      if (states.totalCost <= maxCost) return redirected;
    }
    rejectedHosts.add(host);
  }
  transaction.put('consumer', after);
  return after;
}
