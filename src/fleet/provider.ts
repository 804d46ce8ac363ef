import { hash } from 'node:crypto';
import type { CapabilityValue } from '../domain/capability.ts';
import type { Inventory } from '../domain/inventory.ts';
import { DISABLED_TRAIT, internClassName, SHARING_TRAIT } from '../domain/names.ts';
import type { ProviderRecord } from '../domain/provider.ts';
import { InventoryUsage } from './inventory-usage.ts';

// Most providers leave most of these empty, and an empty Map costs some 200 bytes.
const NO_INVENTORIES: ReadonlyMap<string, InventoryUsage> = new Map();
const NO_NAMES: ReadonlySet<string> = new Set();
const NO_CAPABILITIES: ReadonlyMap<string, CapabilityValue> = new Map();

/** A provider in the index: linked into its tree, with its usage and lookup sets. Only the index changes it. */
export class Provider {
  readonly id: string;
  parent: Provider | null = null;
  readonly children: Provider[] = [];
  host: Host;
  inventories = NO_INVENTORIES;
  traits = NO_NAMES;
  aggregates = NO_NAMES;
  isSharing = false;
  /** Consumers that count as running on its host because of this provider. */
  anchoredConsumerCount = 0;
  /** Allocations that name it, those of groups without resources too. */
  allocationCount = 0;
  /** Copied from `record`: a search reads it for every provider, and this saves a CPU cache miss. */
  #hasCordon = false;
  #capabilities: ReadonlyMap<string, CapabilityValue> | undefined;
  #configurationKey: string | undefined;
  record: ProviderRecord;

  constructor(record: ProviderRecord, host: Host | undefined) {
    this.record = record;
    this.id = record.id;
    this.host = host ?? new Host(this);
  }

  get name(): string {
    return this.record.name;
  }

  /** Built on first use, because most requests name no capability. */
  get capabilities(): ReadonlyMap<string, CapabilityValue> {
    const { capabilities } = this.record;
    this.#capabilities ??=
      capabilities.length > 0 ? new Map(capabilities.map(({ key, value }) => [key, value])) : NO_CAPABILITIES;
    return this.#capabilities;
  }

  /** 1 for a root. */
  get depth(): number {
    return (this.parent?.depth ?? 0) + 1;
  }

  /** A cordon applies to all descendants. */
  get isCordoned(): boolean {
    return this.#hasCordon || (this.parent?.isCordoned ?? false);
  }

  /** Equal for providers that differ only in name, id, parent and usage. */
  get configurationKey(): string {
    const { inventories, traits, aggregates, capabilities, cordonReason } = this.record;
    this.#configurationKey ??= hashConfiguration(
      JSON.stringify([inventories, traits, aggregates, capabilities, cordonReason]),
    );
    return this.#configurationKey;
  }

  /** Rebuilds the lookups of the lists that are not those of `previous`, and keeps the usage. */
  refresh(previous: ProviderRecord | undefined, internSet: (names: readonly string[]) => ReadonlySet<string>): void {
    const { inventories, traits, aggregates, capabilities, cordonReason } = this.record;
    this.#hasCordon = cordonReason !== null;
    if (inventories !== previous?.inventories) {
      const usageByClass = new Map<string, InventoryUsage>();
      for (const inventory of inventories) {
        const used = this.inventories.get(inventory.resourceClass)?.used ?? 0;
        usageByClass.set(internClassName(inventory.resourceClass), new InventoryUsage(inventory, used));
      }
      this.inventories = usageByClass;
    }
    if (traits !== previous?.traits) {
      this.traits = internSet(traits);
      this.isSharing = this.traits.has(SHARING_TRAIT);
    }
    if (aggregates !== previous?.aggregates) this.aggregates = internSet(aggregates);
    if (capabilities !== previous?.capabilities) this.#capabilities = undefined;
    this.#configurationKey = undefined;
  }

  /** Its inventories that are in use, and whose class is not in `kept`. */
  findUsedInventoriesExcept(kept: readonly Inventory[]): Inventory[] {
    const keptClasses = new Set(kept.map(({ resourceClass }) => resourceClass));
    return this.record.inventories.filter(
      ({ resourceClass }) => !keptClasses.has(resourceClass) && this.inventories.get(resourceClass)?.used !== 0,
    );
  }

  /** Whether `other` is this provider or a descendant. */
  contains(other: Provider): boolean {
    for (let ancestor: Provider | null = other; ancestor; ancestor = ancestor.parent)
      if (ancestor === this) return true;
    return false;
  }

  /** This provider and its descendants, in breadth-first order. */
  getSubtree(): Provider[] {
    const found: Provider[] = [this];
    for (const { children } of found) for (const child of children) found.push(child);
    return found;
  }
}

export function compareBySerial(a: Provider, b: Provider): number {
  return a.record.serial - b.record.serial;
}

export function hashConfiguration(configuration: string): string {
  return hash('sha256', configuration, 'base64url');
}

/** The providers that a host can allocate from. */
interface Links {
  readonly sharingProviders: readonly Provider[];
  readonly reachableProviders: readonly Provider[];
}

/** A whole tree: the unit that candidates are anchored on and that the scheduler ranks. */
export class Host {
  /** Incremented whenever a change feed reports this host. */
  revision = 0;
  /** Its index in `ProviderIndex.hosts`, which shifts when an older host is removed. */
  position = 0;
  /** An index for per-host arrays. It is constant while the host exists, and reused after its removal. */
  slot = 0;
  isRemoved = false;
  /** Cached by `ProviderIndex`, as is `configurationKey`. Read both through its methods. */
  links: Links | undefined;
  configurationKey: string | undefined;
  #providers: readonly Provider[] | undefined;
  readonly root: Provider;

  constructor(root: Provider) {
    this.root = root;
  }

  /** In order of creation. */
  get providers(): readonly Provider[] {
    this.#providers ??= this.root.children.length === 0 ? [this.root] : this.root.getSubtree().sort(compareBySerial);
    return this.#providers;
  }

  /** Whether it takes new consumers. Only a direct claim goes to one that does not. */
  get isEnabled(): boolean {
    return !this.root.isCordoned && !this.root.traits.has(DISABLED_TRAIT);
  }

  get consumerCount(): number {
    let count = 0;
    for (const provider of this.providers) count += provider.anchoredConsumerCount;
    return count;
  }

  /** Drops what was cached from its configuration. */
  invalidate(): void {
    this.#providers = undefined;
    this.links = undefined;
    this.configurationKey = undefined;
  }
}

export function sumInventories(
  providers: readonly Provider[],
  resourceClass: string,
  field: 'capacity' | 'used' | 'free',
): number {
  let total = 0;
  for (const { inventories } of providers) total += inventories.get(resourceClass)?.[field] ?? 0;
  return total;
}
