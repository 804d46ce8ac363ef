import { countWhile } from '../../lib/sorted-list.ts';
import { createEffort } from '../../packing/effort.ts';
import { runStrategy } from '../../packing/proposal.ts';
import type { Strategy } from '../../packing/strategy.ts';
import { Trial } from '../../packing/trial.ts';
import type { Arrival } from './arrival.ts';
import type { SimulateOptions } from './options.ts';
import type { Simulation, SimulationResult } from './simulation.ts';
import { UtilisationTracker } from './utilisation.ts';

/** The batches that arrive at one instant. */
export interface Tick {
  readonly atSeconds: number;
  readonly batches: readonly Arrival[][];
}

/** With `windowSeconds`, the arrivals of each window form one batch at its end. */
export function groupIntoTicks(arrivals: readonly Arrival[], windowSeconds: number | undefined): Tick[] {
  const ticks = new Map<number, Map<string, Arrival[]>>();
  for (const arrival of arrivals) {
    const at = windowSeconds ? (Math.floor(arrival.atSeconds / windowSeconds) + 1) * windowSeconds : arrival.atSeconds;
    const batches = ticks.getOrInsertComputed(at, () => new Map());
    batches.getOrInsertComputed(windowSeconds ? '' : arrival.batch, () => []).push(arrival);
  }
  return Array.from(ticks, ([atSeconds, batches]) => ({ atSeconds, batches: [...batches.values()] }));
}

/** Plans each batch with `strategy`, and drops what does not fit. Calls `advance` with the size of each batch. */
export function replayStrategy(
  simulation: Simulation,
  ticks: readonly Tick[],
  strategy: Strategy,
  { timeLimitMs, seed }: Pick<SimulateOptions, 'timeLimitMs' | 'seed'>,
  advance: (arrivalCount: number) => void,
): SimulationResult {
  const { fleet, services } = simulation;
  const started = performance.now();
  const departures = ticks.map((): string[] => []);
  const totals = { placed: 0, unplaced: 0 };
  const utilisation = new UtilisationTracker(fleet);
  for (const [tickIndex, { atSeconds, batches }] of ticks.entries()) {
    for (const id of departures[tickIndex] ?? []) simulation.createTransaction().remove('consumer', id);
    for (const batch of batches) {
      const deadline = performance.now() + timeLimitMs;
      const requests = batch.map(({ request }) => request);
      const trial = new Trial(simulation.createTransaction(), requests, services.scheduler, {
        tables: services.capacityTables,
        weigher: strategy.weigher,
      });
      const effort = createEffort(seed, () => deadline - performance.now());
      runStrategy(strategy, trial, effort);
      for (const [{ index }, { consumer, host }] of trial.placed) {
        simulation.starts.push({ arrival: batch[index] as Arrival, atSeconds, hostName: host.root.name });
        const departureSeconds = atSeconds + (batch[index] as Arrival).lifetimeSeconds;
        const departureTick = countWhile(ticks, (tick) => tick.atSeconds < departureSeconds);
        departures[Math.max(tickIndex + 1, departureTick)]?.push(consumer.id);
      }
      totals.placed += trial.placed.size;
      totals.unplaced += batch.length - trial.placed.size;
      advance(batch.length);
    }
    utilisation.recordSample();
  }
  const seconds = (performance.now() - started) / 1000;
  const { peakHostCount: hostsUsed, ratios } = utilisation;
  return { strategy: strategy.name, ...totals, hostsUsed, utilisation: ratios, seconds };
}
