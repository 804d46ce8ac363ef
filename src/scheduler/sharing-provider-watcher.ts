import type { Host } from '../fleet/provider.ts';
import type { CompiledRequest } from '../search/compiled-request.ts';

/**
 * Detects when the usage of a sharing provider invalidates cached results for one request. A sharing provider may
 * serve thousands of hosts, but its usage matters to them only once it has less free than the request asks for.
 */
export class SharingProviderWatcher {
  readonly #availabilityById = new Map<string, string>();
  readonly #compiled: CompiledRequest;

  constructor(compiled: CompiledRequest) {
    this.#compiled = compiled;
  }

  /** Call it before caching a result for `host`. */
  watch(host: Host): void {
    for (const { id } of this.#compiled.fleet.trees.getSharingProviders(host)) {
      this.#availabilityById.getOrInsertComputed(id, () => this.#getAvailability(id));
    }
  }

  /** Returns whether the cached results must be dropped, and if so stops watching. */
  consumeChange(): boolean {
    for (const [id, availability] of this.#availabilityById) {
      if (availability === this.#getAvailability(id)) continue;
      this.#availabilityById.clear();
      return true;
    }
    return false;
  }

  /** Empty while the provider can supply the request's whole amount of each class that it has. */
  #getAvailability(providerId: string): string {
    const inventories = this.#compiled.fleet.trees.get(providerId)?.inventories;
    let availability = '';
    for (const [resourceClass, total] of this.#compiled.totals) {
      const amount = inventories?.get(resourceClass)?.maxAllocatable ?? total;
      if (amount < total) availability += `${resourceClass}:${amount} `;
    }
    return availability;
  }
}
