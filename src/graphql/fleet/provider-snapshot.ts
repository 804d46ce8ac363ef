import type { FieldNode } from 'graphql';
import type { ProviderRecord } from '../../domain/provider.ts';
import { InventoryUsage } from '../../fleet/inventory-usage.ts';
import { compareBySerial, type Provider } from '../../fleet/provider.ts';

/** A provider at one commit. The index updates a `Provider` in place, and a long reply spans several commits. */
export class ProviderSnapshot {
  readonly record: ProviderRecord;
  readonly parent: Provider | null;
  readonly root: Provider;
  readonly isCordoned: boolean;
  /** In creation order. */
  readonly children: readonly Provider[];
  /** By resource class. */
  readonly inventories: InventoryUsage[] = [];

  constructor({ record, parent, host, children, inventories, isCordoned }: Provider) {
    this.record = record;
    this.parent = parent;
    this.root = host.root;
    this.isCordoned = isCordoned;
    this.children = children.toSorted(compareBySerial);
    for (const { inventory, used } of inventories.values()) this.inventories.push(new InventoryUsage(inventory, used));
  }
}

/** The snapshots of one reply. They are keyed by id, because a reload of the index replaces every `Provider`. */
export class ProviderSnapshots {
  readonly #byId = new Map<string, ProviderSnapshot>();
  /** `treeUsage` sums several providers, and must not count a claim or a reshape on only some of them. */
  readonly #capturesTrees: boolean;

  constructor(selectedFields: Iterable<FieldNode> = []) {
    this.#capturesTrees = Iterator.from(selectedFields).some(({ name }) => name.value === 'treeUsage');
  }

  get(provider: Provider): ProviderSnapshot {
    const snapshot = this.#byId.get(provider.id);
    if (snapshot) return snapshot;
    if (this.#capturesTrees) for (const member of provider.host.providers) this.#capture(member);
    return this.#capture(provider);
  }

  #capture(provider: Provider): ProviderSnapshot {
    return this.#byId.getOrInsert(provider.id, new ProviderSnapshot(provider));
  }
}
