import { isDeepStrictEqual } from 'node:util';
import { parseCapabilityNumber } from '../domain/capability.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Provider } from '../fleet/provider.ts';
import { computeHardwareProfile, findDeviceClasses, type HardwareProfile } from './devices.ts';
import { type HistogramBin, HostHistogram } from './host-histogram.ts';

export type HardwareBins = readonly HistogramBin<HardwareProfile>[];

export interface NumberRange {
  readonly min: number;
  readonly max: number;
}

interface Statistic {
  readonly histogram: HostHistogram<unknown>;
  readonly computeValue: () => unknown;
  value: unknown;
}

/** The fleet-wide values that weighers depend on, as of the last `refresh`. Usage affects none of them. */
export class FleetStatistics {
  readonly #statistics = new Map<string, Statistic>();
  #hardware: HostHistogram<HardwareProfile> | undefined;
  #feedPosition = -Infinity;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  get hardwareProfiles(): HardwareProfile[] {
    return this.#getHardware().bins.map(({ value }) => value);
  }

  get deviceClasses(): ReadonlySet<string> {
    return this.getHardwareStatistic('device classes', () => findDeviceClasses(this.hardwareProfiles));
  }

  get hasNumaHosts(): boolean {
    return this.getHardwareStatistic('NUMA', (bins) => bins.some(({ value }) => value.hasNumaNodes));
  }

  /** Caches the result of `compute` under `key`, and keeps it up to date. */
  getHardwareStatistic<Value>(key: string, computeValue: (bins: HardwareBins) => Value): Value {
    return this.#getStatistic(key, () => this.#getHardware(), computeValue);
  }

  /** The range of a numeric capability over all providers. */
  getCapabilityRange(key: string): NumberRange {
    return this.#getStatistic(
      `capability ${key}`,
      () => new HostHistogram(this.#fleet, ({ providers }) => getCapabilityNumbers(providers, key)),
      (bins) => {
        const values = bins.flatMap(({ value }) => value);
        return {
          min: values.reduce((min, value) => Math.min(min, value), Infinity),
          max: values.reduce((max, value) => Math.max(max, value), -Infinity),
        };
      },
    );
  }

  /** Returns whether any value that was read has changed, which invalidates every score computed from it. */
  refresh(): boolean {
    const { position } = this.#fleet.configurationChanges;
    if (this.#feedPosition === position) return false;
    this.#feedPosition = position;
    const statistics = [...this.#statistics.values()];
    const histograms = new Set(statistics.map(({ histogram }) => histogram));
    if (this.#hardware) histograms.add(this.#hardware);
    const changedHistograms = new Set(histograms.values().filter((histogram) => histogram.refresh()));
    let hasChanged = false;
    for (const statistic of statistics.filter(({ histogram }) => changedHistograms.has(histogram))) {
      const value = statistic.computeValue();
      hasChanged ||= !isDeepStrictEqual(value, statistic.value);
      statistic.value = value;
    }
    return hasChanged;
  }

  #getHardware(): HostHistogram<HardwareProfile> {
    this.#hardware ??= new HostHistogram(this.#fleet, computeHardwareProfile);
    return this.#hardware;
  }

  #getStatistic<Key, Value>(
    key: string,
    createHistogram: () => HostHistogram<Key>,
    computeFromBins: (bins: readonly HistogramBin<Key>[]) => Value,
  ): Value {
    return this.#statistics.getOrInsertComputed(key, () => {
      const histogram = createHistogram();
      const computeValue = (): Value => computeFromBins(histogram.bins);
      return { histogram, computeValue, value: computeValue() };
    }).value as Value;
  }
}

export function getCapabilityNumbers(providers: readonly Provider[], key: string): number[] {
  return providers.map(({ capabilities }) => parseCapabilityNumber(capabilities.get(key))).filter(Number.isFinite);
}
