import type { PolicyRecord } from '../domain/policy.ts';
import type { Host } from '../fleet/provider.ts';
import { EMPTY_USAGE, UsageOverlay } from '../fleet/usage-overlay.ts';
import type { HostFilter } from './host-filters.ts';
import type { HostSelector } from './host-selector.ts';
import type { RequestDiagnosis } from './request-diagnosis.ts';
import type { Stage } from './request-stages.ts';

/** A filter or a stage of the request, with the hosts that pass all earlier steps and fail this one. */
export interface EliminationStep {
  readonly constraint: string;
  readonly policy: PolicyRecord | undefined;
  readonly isImplicit: boolean;
  /** Whether it tests amounts against the hosts' capacity and ignores their usage. */
  readonly ignoresUsage: boolean;
  readonly failedHosts: Host[];
  describeNearestMiss(): string | undefined;
}

/**
 * Assigns each of `hosts` to the first step that it fails. The steps that no release can fix come first, so the one
 * that excludes the last host is the one that the user must act on.
 */
export function eliminateHosts(
  selector: HostSelector,
  diagnosis: RequestDiagnosis,
  hosts: readonly Host[],
): EliminationStep[] {
  const { fleet } = selector.context;
  const createStep = (source: Stage & { policy?: PolicyRecord }, ignoresUsage = false): EliminationStep => {
    const { constraint, policy, isImplicit = false } = source;
    const failedHosts: Host[] = [];
    const describeNearestMiss = (): string | undefined => {
      if (!ignoresUsage) return source.describeNearestMiss?.(failedHosts, false);
      const hostsByKey = Map.groupBy(failedHosts, (host) => diagnosis.getStaticKey(host));
      const distinctHosts = Array.from(hostsByKey.values(), ([host]) => host as Host);
      using overlay = new UsageOverlay(fleet, EMPTY_USAGE);
      for (const host of distinctHosts) overlay.applyToHost(host);
      return source.describeNearestMiss?.(distinctHosts, true);
    };
    return { constraint, policy, isImplicit, ignoresUsage, failedHosts, describeNearestMiss };
  };
  const filterSteps = selector.filters.map((filter) => ({ filter, step: createStep(filter) }));
  const staticFilters = filterSteps.filter(({ filter }) => filter.dependsOn !== 'usage');
  const usageFilters = filterSteps.filter(({ filter }) => filter.dependsOn === 'usage');
  const staticStages = [
    ...diagnosis.propertyStages.map((stage) => createStep(stage)),
    ...diagnosis.amountStages.map((stage) => createStep(stage, true)),
  ];
  const usageStages = diagnosis.amountStages.map((stage) => createStep(stage));
  const stages = [...staticStages, ...usageStages];

  diagnosis.refresh();
  const stageIndexes = hosts.map((host) => diagnosis.findFailedStage(host));
  const findFailedStaticFilter = createFilterChain(staticFilters);
  const findFailedUsageFilter = createFilterChain(usageFilters);
  selector.runGuarded(() => {
    hosts.forEach((host, index) => {
      const stageIndex = stageIndexes[index] as number;
      const failedStage = stageIndex < stages.length ? stages[stageIndex] : undefined;
      const step =
        findFailedStaticFilter(host) ??
        (stageIndex < staticStages.length ? failedStage : (findFailedUsageFilter(host) ?? failedStage));
      step?.failedHosts.push(host);
    });
  });
  return [
    ...staticFilters.map(({ step }) => step),
    ...staticStages,
    ...usageFilters.map(({ step }) => step),
    ...usageStages,
  ];
}

/** Returns a function that finds the first filter that a host fails. What its aggregates decide is computed once. */
function createFilterChain(
  entries: readonly { filter: HostFilter; step: EliminationStep }[],
): (host: Host) => EliminationStep | undefined {
  const entriesByAggregates = new Map<ReadonlySet<string>, typeof entries>();
  const findRelevantEntries = (host: Host): typeof entries =>
    entries.filter(({ filter }) => {
      const aggregateId = filter.policy?.scope.aggregateId;
      if (aggregateId && !host.root.aggregates.has(aggregateId)) return false;
      return filter.dependsOn !== 'aggregates' || !filter.passes(host);
    });
  return (host) =>
    entriesByAggregates
      .getOrInsertComputed(host.root.aggregates, () => findRelevantEntries(host))
      .find(({ filter }) => filter.dependsOn === 'aggregates' || !filter.passes(host))?.step;
}
