import type { Host, Provider } from '../fleet/provider.ts';

// How devices and NUMA nodes are recognised without configuration. docs/scheduling.md states the same rules.

const CPU_CLASSES = ['VCPU', 'PCPU'];
const STANDARD_DEVICE_CLASSES = new Set(['PGPU', 'VGPU', 'FPGA', 'PCI_DEVICE']);
const CUSTOM_DEVICE_NAME = /GPU|FPGA|_(TPU|NPU|PCI|ACCELERATOR)(_|$)/;

/** One resource class of one host. */
export interface ClassProfile {
  readonly resourceClass: string;
  readonly capacity: number;
  readonly providerCount: number;
  readonly maxProviderCapacity: number;
  /** Whether a child provider has it that has no CPU or memory and is not a sharing provider. */
  readonly isOnDeviceProvider: boolean;
}

/** A host's hardware, without its traits, aggregates or usage. */
export interface HardwareProfile {
  readonly classes: readonly ClassProfile[];
  readonly hasNumaNodes: boolean;
}

export function computeHardwareProfile(host: Host): HardwareProfile {
  const classes = new Map<string, ClassProfile>();
  for (const provider of host.providers) {
    const isDeviceProvider =
      provider.parent !== null && !provider.isSharing && !hasCpu(provider) && !provider.inventories.has('MEMORY_MB');
    for (const [resourceClass, { capacity }] of provider.inventories) {
      if (capacity === 0) continue;
      const previous = classes.get(resourceClass);
      classes.set(resourceClass, {
        resourceClass,
        capacity: capacity + (previous?.capacity ?? 0),
        providerCount: 1 + (previous?.providerCount ?? 0),
        maxProviderCapacity: Math.max(capacity, previous?.maxProviderCapacity ?? 0),
        isOnDeviceProvider: isDeviceProvider || previous?.isOnDeviceProvider === true,
      });
    }
  }
  return { classes: [...classes.values()], hasNumaNodes: getNumaNodes(host).length > 1 };
}

/**
 * The standard device classes, and each custom class that is named like a device, is on a device provider,
 * or is on only some of the hosts that have CPUs.
 */
export function findDeviceClasses(profiles: readonly HardwareProfile[]): Set<string> {
  const computeProfiles = profiles.filter(({ classes }) =>
    classes.some((classProfile) => isCpuClass(classProfile.resourceClass)),
  );
  const onComputeHosts = Map.groupBy(
    computeProfiles.flatMap(({ classes }) => classes),
    ({ resourceClass }) => resourceClass,
  );
  const isDevice = ({ resourceClass, isOnDeviceProvider }: ClassProfile): boolean => {
    if (!resourceClass.startsWith('CUSTOM_')) return STANDARD_DEVICE_CLASSES.has(resourceClass);
    const isScarce = (onComputeHosts.get(resourceClass)?.length ?? Infinity) < computeProfiles.length;
    return isOnDeviceProvider || isScarce || CUSTOM_DEVICE_NAME.test(resourceClass);
  };
  return new Set(
    profiles.flatMap(({ classes }) => classes.filter(isDevice).map((classProfile) => classProfile.resourceClass)),
  );
}

export function hasCapacity(host: Host, resourceClass: string): boolean {
  return host.providers.some(({ inventories }) => (inventories.get(resourceClass)?.capacity ?? 0) > 0);
}

/** The topmost provider at or above `provider`, other than the root, that has CPUs or the trait `HW_NUMA_ROOT`. */
export function findNumaNode(provider: Provider): Provider | undefined {
  let node: Provider | undefined;
  for (let ancestor = provider; ancestor.parent; ancestor = ancestor.parent) {
    if (hasCpu(ancestor) || ancestor.traits.has('HW_NUMA_ROOT')) node = ancestor;
  }
  return node;
}

export function getNumaNodes(host: Host): Provider[] {
  return host.providers.filter((provider) => findNumaNode(provider) === provider);
}

function isCpuClass(resourceClass: string): boolean {
  return CPU_CLASSES.includes(resourceClass);
}

function hasCpu({ inventories }: Provider): boolean {
  return CPU_CLASSES.some((resourceClass) => inventories.has(resourceClass));
}
