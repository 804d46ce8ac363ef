import { getMetadataValue } from '../../domain/aggregate.ts';
import { DomainError } from '../../domain/errors.ts';
import type { SchedulingRequest } from '../../domain/scheduling-request.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Host } from '../../fleet/provider.ts';
import type { Item } from '../item.ts';
import type { SavedPlacement, Trial } from '../trial.ts';
import { DemandBounds, groupByDomain } from './demand.ts';
import { placeAll } from './place-all.ts';
import type { SearchOutcome } from './search-space.ts';
import { STEP_COSTS, type StepBudget } from './step-budget.ts';

/** The share of the remaining budget for one set of domains. The last attempt, on all hosts, gets all that is left. */
const ATTEMPT_SHARE = 0.5;

/** The `topologyLevels` of a gang or batch. Throws if two requests give different lists, or a level is unknown. */
export function getTopologyLevels(fleet: Fleet, requests: readonly SchedulingRequest[]): readonly string[] {
  let levels: readonly string[] = [];
  for (const [index, { hints }] of requests.entries()) {
    if (!hints.topologyLevels?.length) continue;
    const field = ['items', index, 'hints', 'topologyLevels'];
    if (levels.length === 0) {
      levels = hints.topologyLevels;
      for (const level of levels) requireDomainKind(fleet, level, field);
    } else if (JSON.stringify(hints.topologyLevels) !== JSON.stringify(levels)) {
      const message = `All items must give the same topologyLevels, but an earlier one gives [${levels.join(', ')}]`;
      throw new DomainError('INVALID', message, { field });
    }
  }
  return levels;
}

/** Throws unless `kind` is "host", "zone" or a metadata key of some aggregate. */
export function requireDomainKind(fleet: Fleet, kind: string, field: readonly (string | number)[]): void {
  if (kind === 'host' || kind === 'zone') return;
  for (const aggregate of fleet.getTable('aggregate').values())
    if (getMetadataValue(aggregate, kind) !== undefined) return;
  throw new DomainError('NOT_FOUND', `Domain kind "${kind}" is not "host", "zone" or a metadata key of any aggregate`, {
    field,
  });
}

/**
 * Like `placeAll`, within one domain of the first of `levels` that has a fitting one, and there in the domain with the
 * least free capacity. If no single domain fits, it uses as few domains of the last level as it finds.
 */
export function placeInTopology(
  trial: Trial,
  items: readonly Item[],
  hosts: readonly Host[],
  levels: readonly string[],
  budget: StepBudget,
): SearchOutcome {
  if (levels.length === 0 || items.length === 0) return placeAll(trial, items, hosts, budget);
  const demand = new DemandBounds(trial, items);
  if (!demand.mayFitOn(hosts)) return 'impossible';
  // A third of the budget is kept for the last attempt.
  const topologyBudget = budget.slice(2 / 3);

  /** The domains at `levelIndex` among `someHosts`, by decreasing free capacity. */
  const sortDomains = (someHosts: readonly Host[], levelIndex: number): Host[][] => {
    topologyBudget.spend(someHosts.length * STEP_COSTS.providerVisit);
    return groupByDomain(trial.transaction.fleet, someHosts, levels[levelIndex] as string)
      .map((domain) => ({ domain, load: demand.computeLoad(domain) }))
      .sort((a, b) => a.load - b.load || (b.domain[0] as Host).position - (a.domain[0] as Host).position)
      .map(({ domain }) => domain);
  };
  /** Lists the largest subdomains first, recursively, so that a greedy pass fills few of them. */
  const sortHosts = (domain: readonly Host[], levelIndex: number): readonly Host[] => {
    if (levelIndex === 0) return domain;
    const sorted = sortDomains(domain, levelIndex - 1).flatMap((subdomain) => sortHosts(subdomain, levelIndex - 1));
    return [...new Set([...sorted, ...domain])];
  };
  const tryDomains = (domains: readonly Host[][], levelIndex: number): boolean => {
    if (topologyBudget.isExhausted) return false;
    const union = domains.flat();
    topologyBudget.spend(union.length * STEP_COSTS.tableLookup);
    if (!demand.mayFitOn(union)) return false;
    const sortedHosts = [...new Set(domains.flatMap((domain) => sortHosts(domain, levelIndex)))];
    return placeAll(trial, items, sortedHosts, topologyBudget.slice(ATTEMPT_SHARE)) === 'placed';
  };

  let domains: Host[][] = [];
  for (const levelIndex of levels.keys()) {
    domains = sortDomains(hosts, levelIndex);
    if (domains.findLast((domain) => tryDomains([domain], levelIndex))) return 'placed';
  }

  // Binary search for the fewest of the largest domains that fit.
  const lastLevel = levels.length - 1;
  const savepoint = trial.steps;
  let solution: SavedPlacement[] | undefined;
  for (let low = 2, high = domains.length; low <= high;) {
    const count = (low + high) >> 1;
    if (tryDomains(domains.slice(0, count), lastLevel)) {
      solution = trial.savePlacements();
      const usedHosts = new Set(solution.map(([, host]) => host));
      high = domains.slice(0, count).findLastIndex((domain) => domain.some((host) => usedHosts.has(host)));
      trial.undo(savepoint);
    } else {
      low = count + 1;
    }
  }
  if (!solution) return placeAll(trial, items, hosts, budget);
  trial.restorePlacements(solution);
  return 'placed';
}
