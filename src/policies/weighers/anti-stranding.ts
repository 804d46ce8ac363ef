import { z } from 'zod';
import type { Host, Provider } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import type { Candidate } from '../../search/candidate.ts';
import { type ClassProfile, findDeviceClasses, type HardwareProfile, hasCapacity } from '../devices.ts';
import type { HardwareBins } from '../fleet-statistics.ts';
import { type CandidateScorer, defineWeigher } from '../rules.ts';
import { classesOption } from './fullness.ts';

/** Requests differ in the CPU and memory that they need per device. These fractions of the fleet's ratio model them. */
const DEMAND_FACTORS = [0.5, 0.75, 1];
/** The cost of each device left free on the host: among equals, the host with the fewest free devices wins. */
const FREE_DEVICE_COST = 0.001;
/** For `pack-devices`, the cost in devices of taking from a host whose devices are all idle. */
const IDLE_HOST_COST = 0.3;
/** Ratios are rounded, so that a small change to one host does not change the score of every other. */
const RATIO_DIGITS = 3;

export const antiStranding = defineWeigher({
  name: 'anti-stranding',
  description:
    'Prefers the placement that strands the least of `classes` (by default, those with GPU in their name): ' +
    'as fragments of a device, or on a host with too little CPU or memory left to use them.',
  weighs: 'candidates',
  options: z.strictObject({ classes: classesOption }),
  prepare({ statistics }, { classes }) {
    const models = statistics.getHardwareStatistic(`anti-stranding ${classes}`, (bins) =>
      computeDeviceModels(bins, (name) => classes?.includes(name) ?? name.includes('GPU')),
    );
    return createStrandingScorer(models, 0);
  },
});

export const packDevices = defineWeigher({
  name: 'pack-devices',
  description: 'As `anti-stranding`, for every device class of the fleet. It also keeps hosts with idle devices whole.',
  weighs: 'candidates',
  prepare({ statistics }) {
    const models = statistics.getHardwareStatistic('pack-devices', (bins) => {
      const deviceClasses = findDeviceClasses(bins.map(({ value }) => value));
      return computeDeviceModels(bins, (name) => deviceClasses.has(name));
    });
    return models.size === 0 ? undefined : createStrandingScorer(models, IDLE_HOST_COST);
  },
});

/** How the hosts that have one device class are built. */
interface DeviceModel {
  /** The mean capacity of a provider that has the class. */
  readonly capacityPerDevice: number;
  /** For each other class that all those hosts have, its capacity per unit of the device class. */
  readonly ratios: readonly (readonly [resourceClass: string, ratio: number])[];
}

function createStrandingScorer(models: ReadonlyMap<string, DeviceModel>, idleHostCost: number): CandidateScorer {
  const deviceClasses = [...models.keys()];
  return {
    score({ host, totals }) {
      // In devices. It is negative where the request fills a fragment.
      let cost = 0;
      for (const [deviceClass, model] of models) {
        const before = measureDevices(host, deviceClass, model, []);
        if (before.free === 0) continue;
        const after = measureDevices(host, deviceClass, model, totals);
        cost += (after.stranded - before.stranded + FREE_DEVICE_COST * after.free) / model.capacityPerDevice;
        if (before.isIdle && after.free < before.free) cost += idleHostCost;
      }
      return 0.5 - cost / (1 + Math.abs(cost)) / 2;
    },
    getHostBound: (host) => (deviceClasses.some((deviceClass) => hasCapacity(host, deviceClass)) ? 1 : 0.5),
  };
}

/** How much of `deviceClass` is free after `allocations`, and how much of that is unlikely ever to be used. */
function measureDevices(
  host: Host,
  deviceClass: string,
  { ratios }: DeviceModel,
  allocations: Candidate['totals'],
): { free: number; stranded: number; isIdle: boolean } {
  let free = 0;
  let stranded = 0;
  let isIdle = true;
  for (const provider of host.providers) {
    const capacity = provider.inventories.get(deviceClass)?.capacity;
    if (!capacity) continue;
    const remainder = getFreeAfter(provider, deviceClass, allocations);
    free += remainder;
    isIdle &&= remainder === capacity;
    // The smaller a device's remainder, the less likely a request that fits it.
    stranded += remainder * (1 - remainder / capacity);
  }
  let usable = Infinity;
  for (const [resourceClass, ratio] of ratios) {
    let remainder = 0;
    for (const provider of host.providers) remainder += getFreeAfter(provider, resourceClass, allocations);
    usable = Math.min(usable, remainder / ratio);
  }
  for (const factor of DEMAND_FACTORS) stranded += Math.max(0, free - usable / factor) / DEMAND_FACTORS.length;
  return { free, stranded, isIdle };
}

function getFreeAfter(provider: Provider, resourceClass: string, allocations: Candidate['totals']): number {
  const free = provider.inventories.get(resourceClass)?.free ?? 0;
  if (free === 0) return 0;
  const allocation = allocations.find((entry) => entry.provider === provider);
  return free - (allocation?.resources.find((entry) => entry.resourceClass === resourceClass)?.amount ?? 0);
}

function computeDeviceModels(bins: HardwareBins, isDevice: (name: string) => boolean): Map<string, DeviceModel> {
  const findClass = ({ classes }: HardwareProfile, name: string): ClassProfile | undefined =>
    classes.find(({ resourceClass }) => resourceClass === name);
  const roundRatio = (ratio: number): number => Number(ratio.toPrecision(RATIO_DIGITS));
  const classes = [...new Set(bins.flatMap(({ value }) => value.classes.map((entry) => entry.resourceClass)))].sort();

  return new Map(
    classes.filter(isDevice).map((deviceClass) => {
      const deviceBins = bins.filter(({ value }) => findClass(value, deviceClass));
      const computeTotal = (name: string, field: 'capacity' | 'providerCount'): number =>
        sum(deviceBins.map(({ value, hostCount }) => hostCount * (findClass(value, name)?.[field] ?? 0)));
      const deviceCapacity = computeTotal(deviceClass, 'capacity');
      const ratios = classes
        .filter((name) => !isDevice(name) && deviceBins.every(({ value }) => findClass(value, name)))
        .map((name) => [name, roundRatio(computeTotal(name, 'capacity') / deviceCapacity)] as const);
      const capacityPerDevice = roundRatio(deviceCapacity / computeTotal(deviceClass, 'providerCount'));
      return [deviceClass, { capacityPerDevice, ratios }];
    }),
  );
}
