import type { Allocation } from '../domain/consumer.ts';
import { type ResourceAmount, sumResources } from '../domain/resources.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import type { CompiledRequest } from './compiled-request.ts';

/** The amounts allocated from one provider. */
export interface ProviderAllocation {
  readonly provider: Provider;
  readonly resources: readonly ResourceAmount[];
}

interface GroupAllocation extends ProviderAllocation {
  readonly group: string;
}

/** The allocations of one request group: one for each copy or, in the unnamed group, for each provider. */
export interface Mapping {
  readonly group: string;
  readonly allocations: readonly ProviderAllocation[];
}

/** One way to satisfy a request. */
export class Candidate {
  #totals: readonly ProviderAllocation[] | undefined;
  readonly host: Host;
  /** The allocations of one group are adjacent. */
  readonly groupAllocations: readonly GroupAllocation[];

  private constructor(host: Host, groupAllocations: readonly GroupAllocation[]) {
    this.host = host;
    this.groupAllocations = groupAllocations;
  }

  /** `picks` has the provider for each slot of `compiled`. */
  static fromPicks(compiled: CompiledRequest, host: Host, picks: readonly Provider[]): Candidate {
    // Preallocated, because the first push onto an empty array reserves 17 elements.
    const allocations = new Array<GroupAllocation>(compiled.groups.length);
    let count = 0;
    for (const { group, slots } of compiled.groups) {
      const { name, resources } = group;
      if (name !== '') {
        for (const slot of slots) allocations[count++] = { group: name, provider: picks[slot] as Provider, resources };
      } else if (areAllEqual(picks, resources.length)) {
        // The usual case. Reusing the request's array lets printers cache its text by identity.
        allocations[count++] = { group: name, provider: picks[0] as Provider, resources };
      } else {
        for (const provider of new Set(picks.slice(0, resources.length))) {
          allocations[count++] = {
            group: name,
            provider,
            resources: resources.filter((_, slot) => picks[slot] === provider),
          };
        }
      }
    }
    return new Candidate(host, allocations);
  }

  /** Returns undefined if `allocations` is empty or names a deleted provider. */
  static fromAllocations(fleet: Fleet, allocations: readonly Allocation[]): Candidate | undefined {
    const byGroup = new Map<string, GroupAllocation[]>();
    for (const { group, providerId, resources } of allocations) {
      const provider = fleet.trees.get(providerId);
      if (!provider) return undefined;
      byGroup.getOrInsertComputed(group, () => []).push({ group, provider, resources });
    }
    const groupAllocations = [...byGroup.values()].flat();
    const anchor = groupAllocations.find(({ provider }) => !provider.isSharing) ?? groupAllocations[0];
    return anchor && new Candidate(anchor.provider.host, groupAllocations);
  }

  /** The allocations summed by provider. */
  get totals(): readonly ProviderAllocation[] {
    this.#totals ??= this.groupAllocations.length === 1 ? this.groupAllocations : sumByProvider(this.groupAllocations);
    return this.#totals;
  }

  get mappings(): Mapping[] {
    const mappings: { group: string; allocations: ProviderAllocation[] }[] = [];
    let last: (typeof mappings)[number] | undefined;
    for (const allocation of this.groupAllocations) {
      if (last?.group === allocation.group) {
        last.allocations.push(allocation);
      } else {
        last = { group: allocation.group, allocations: [allocation] };
        mappings.push(last);
      }
    }
    return mappings;
  }

  get allocations(): Allocation[] {
    return this.groupAllocations.map(({ group, provider, resources }) => ({
      group,
      providerId: provider.id,
      resources,
    }));
  }
}

function areAllEqual(picks: readonly Provider[], count: number): boolean {
  for (let slot = 1; slot < count; slot++) if (picks[slot] !== picks[0]) return false;
  return true;
}

function sumByProvider(allocations: readonly ProviderAllocation[]): ProviderAllocation[] {
  const totals: ProviderAllocation[] = [];
  let summedProviders: Set<Provider> | undefined;
  for (const allocation of allocations) {
    if (allocation.resources.length === 0) continue;
    const { provider } = allocation;
    // A candidate has few providers, so a scan beats a Map.
    let index = 0;
    while (index < totals.length && totals[index]?.provider !== provider) index++;
    if (index === totals.length) totals.push(allocation);
    else if (!summedProviders?.has(provider)) {
      summedProviders = (summedProviders ?? new Set<Provider>()).add(provider);
      totals[index] = { provider, resources: sumResources(allocations.filter((other) => other.provider === provider)) };
    }
  }
  return totals;
}
