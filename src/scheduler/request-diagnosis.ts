import { isEmptyFilter } from '../domain/set-filter.ts';
import type { Host } from '../fleet/provider.ts';
import { EMPTY_USAGE, UsageOverlay } from '../fleet/usage-overlay.ts';
import type { Resumable } from '../lib/time-slicer.ts';
import { SearchBudget } from '../search/budget.ts';
import type { CompiledRequest } from '../search/compiled-request.ts';
import { HostSearch } from '../search/host-search.ts';
import { createAmountStages, createPropertyStages, type Stage } from './request-stages.ts';
import { SharingProviderWatcher } from './sharing-provider-watcher.ts';

/**
 * Finds the first stage of a request that each host fails. What a host is comes before what it has free, so the
 * stages are, in order: `propertyStages`, `amountStages` on the empty host, and `amountStages` with its usage.
 * Hosts that the request cannot distinguish are tested once.
 */
export class RequestDiagnosis {
  readonly compiled: CompiledRequest;
  readonly propertyStages: readonly Stage[];
  readonly amountStages: readonly Stage[];
  readonly #staticResults = new Map<string, number>();
  readonly #usageResults = new Map<string, number>();
  readonly #results = new Map<Host, { readonly revision: number; readonly stageIndex: number }>();
  readonly #sharingProviders: SharingProviderWatcher;
  /** The parts of a host's configuration, besides inventories and cordons, that the request has conditions on. */
  readonly #reads: Record<'identity' | 'structure' | 'traits' | 'aggregates' | 'capabilities', boolean>;
  readonly #budget = new SearchBudget();

  constructor(compiled: CompiledRequest) {
    this.compiled = compiled;
    this.propertyStages = createPropertyStages(compiled);
    this.amountStages = createAmountStages(compiled);
    this.#sharingProviders = new SharingProviderWatcher(compiled);
    const { groups, sameSubtree, rootTraits, rootCapabilities } = compiled.request;
    this.#reads = {
      identity: groups.some(({ inTree }) => inTree !== null),
      structure: sameSubtree.length > 0,
      traits: !isEmptyFilter(rootTraits) || groups.some(({ traits }) => !isEmptyFilter(traits)),
      aggregates: groups.some(({ aggregates }) => !isEmptyFilter(aggregates)),
      capabilities: rootCapabilities.length > 0 || groups.some(({ capabilities }) => capabilities.length > 0),
    };
  }

  /** Call it after the fleet may have changed, before `findFailedStage`. */
  refresh(): void {
    // Reading the feed makes open usage overlays increment the revisions of their hosts.
    void this.compiled.fleet.hostChanges.position;
    if (!this.#sharingProviders.consumeChange()) return;
    this.#usageResults.clear();
    this.#results.clear();
  }

  /** Tests every host, and returns whether any fits. Afterwards only those that have changed are tested again. */
  *warmUp(): Resumable<boolean> {
    let fitsAnyHost = false;
    for (const host of this.compiled.fleet.trees.hosts) {
      if (!host.isRemoved && this.findFailedStage(host) === Infinity) fitsAnyHost = true;
      yield;
      this.refresh();
    }
    return fitsAnyHost;
  }

  /** An index into the three lists of stages, concatenated. Infinity if the request fits. */
  findFailedStage(host: Host): number {
    const result = this.#results.get(host);
    if (result?.revision === host.revision) return result.stageIndex;
    this.#sharingProviders.watch(host);
    const stageIndex = this.#testHost(host);
    this.#results.set(host, { revision: host.revision, stageIndex });
    return stageIndex;
  }

  /** Equal for hosts that no stage can distinguish while they are empty. Unlike a configuration key, it ignores their racks. */
  getStaticKey(host: Host): string {
    const { fleet, totals } = this.compiled;
    const reads = this.#reads;
    let key = reads.identity ? host.root.id : '';
    if (reads.structure) return key + fleet.trees.getConfigurationKey(host);
    for (const provider of fleet.trees.getReachableProviders(host)) {
      key += provider.host !== host ? `\n${provider.id}` : provider.parent ? '\n' : '\nroot';
      if (provider.isCordoned) key += ' cordoned';
      if (reads.identity && provider.host !== host) key += ` ${provider.host.root.id}`;
      if (reads.traits) key += ` ${provider.record.traits}`;
      if (reads.aggregates) key += ` ${provider.record.aggregates} ${provider.host.root.record.aggregates}`;
      if (reads.capabilities) key += JSON.stringify(provider.record.capabilities);
      for (const resourceClass of totals.keys()) {
        const usage = provider.inventories.get(resourceClass);
        key += usage ? `;${usage.capacity} ${usage.unitsDescription}` : ';';
      }
    }
    return key;
  }

  #testHost(host: Host): number {
    // Every stage is a relaxation, so a host that fits passes them all. A search of one provider costs less than a key.
    const isFlat = host.providers.length === 1;
    if (isFlat && HostSearch.open(this.compiled, host, this.#budget)?.next()) return Infinity;
    let key = this.getStaticKey(host);
    const staticResult = this.#staticResults.getOrInsertComputed(key, () => this.#testEmptyHost(host));
    if (staticResult < Infinity) return staticResult;
    if (isFlat) return this.#testUsage(host);
    for (const { inventories } of host.providers) {
      for (const resourceClass of this.compiled.totals.keys()) key += ` ${inventories.get(resourceClass)?.available}`;
    }
    return this.#usageResults.getOrInsertComputed(key, () => this.#testUsage(host));
  }

  #testEmptyHost(host: Host): number {
    const failureIndex = findFailureIndex(this.propertyStages, host);
    if (failureIndex < Infinity) return failureIndex;
    using _overlay = new UsageOverlay(this.compiled.fleet, EMPTY_USAGE).applyToHost(host);
    return this.propertyStages.length + findFailureIndex(this.amountStages, host);
  }

  #testUsage(host: Host): number {
    const { propertyStages, amountStages } = this;
    if (amountStages.at(-1)?.passes(host)) return Infinity;
    return propertyStages.length + amountStages.length + findFailureIndex(amountStages, host);
  }
}

function findFailureIndex(stages: readonly Stage[], host: Host): number {
  const index = stages.findIndex((stage) => !stage.passes(host));
  return index < 0 ? Infinity : index;
}
