import { enqueueItems } from '../../commands/enqueue.ts';
import { releaseConsumers } from '../../commands/release.ts';
import { scheduleConsumer } from '../../commands/schedule.ts';
import type { ConsumerRecord } from '../../domain/consumer.ts';
import { catchDomainError, DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { IndexTransaction } from '../../fleet/transaction.ts';
import { sumUsage } from '../../fleet/usage.ts';
import { addToCount } from '../../lib/maps.ts';
import { SortedList } from '../../lib/sorted-list.ts';
import { splitIntoChunks } from '../chunks.ts';
import { FileError } from '../files/text.ts';
import type { Arrival, Trace } from './arrival.ts';
import type { Simulation, SimulationResult } from './simulation.ts';
import { UtilisationTracker } from './utilisation.ts';
import { summarizeWaits, type WaitSummary } from './waits.ts';

interface Departure {
  readonly at: number;
  readonly arrival: Arrival;
}

/**
 * Replays a trace through the queues, advancing the virtual clock from event to event.
 * The scheduler learns a run time only from the `release` at the run's end.
 */
export class QueueReplay {
  readonly #departures = new SortedList<Departure>((a, b) => a.at - b.at || a.arrival.row - b.arrival.row);
  /** By class, the integral of usage over time. */
  readonly #resourceMs = new Map<string, number>();
  readonly #arrivalsById: ReadonlyMap<string, Arrival>;
  readonly #simulation: Simulation;
  readonly #trace: Trace;
  readonly #hostTracker: UtilisationTracker;

  constructor(simulation: Simulation, trace: Trace) {
    this.#simulation = simulation;
    this.#trace = trace;
    this.#hostTracker = new UtilisationTracker(simulation.fleet);
    this.#arrivalsById = new Map(trace.arrivals.map((arrival) => [arrival.request.consumer.id, arrival]));
  }

  /** Calls `advance` with the number of arrivals at each instant. */
  run(advance: (arrivalCount: number) => void): SimulationResult & WaitSummary {
    const startedAt = performance.now();
    const { starts } = this.#simulation;
    const { arrivals } = this.#trace;
    for (const [at, simultaneous] of Map.groupBy(arrivals, ({ atSeconds }) => toMilliseconds(atSeconds))) {
      this.#runUntil(at);
      this.#runInstant(at, simultaneous);
      advance(simultaneous.length);
    }
    this.#runUntil(Infinity);
    return {
      strategy: 'queues',
      placed: starts.length,
      unplaced: arrivals.length - starts.length,
      hostsUsed: this.#hostTracker.peakHostCount,
      utilisation: this.#computeUtilisation(),
      ...summarizeWaits(starts),
      seconds: (performance.now() - startedAt) / 1000,
    };
  }

  /** Runs the departures before `endAt`. */
  #runUntil(endAt: number): void {
    for (let next = this.#departures.first; next && next.at < endAt; next = this.#departures.first) {
      this.#runInstant(next.at, []);
    }
  }

  /** Releases, enqueues, grants, and then schedules the arrivals that have no queue. */
  #runInstant(now: number, arrivals: readonly Arrival[]): void {
    this.#advanceClock(now);
    this.#releaseEnded();
    const transaction = this.#simulation.createTransaction();
    const queued = arrivals.filter(({ queue }) => queue !== null);
    for (const call of splitIntoChunks(queued, LIMITS.consumersPerCall)) this.#enqueueArrivals(transaction, call);
    while (!this.#simulation.services.queues.grant(transaction, Infinity).isFinished);
    for (const arrival of arrivals) if (arrival.queue === null) this.#scheduleArrival(transaction, arrival);
    for (const { kind, before, after } of transaction.changes) {
      if (kind === 'consumer' && !before && after) this.#recordStart(after);
    }
    this.#hostTracker.recordSample();
  }

  #advanceClock(now: number): void {
    const elapsedMs = now - this.#simulation.now;
    for (const { resources } of this.#simulation.fleet.usage.projects.values()) {
      for (const [name, amount] of resources) addToCount(this.#resourceMs, name, amount * elapsedMs);
    }
    this.#simulation.now = now;
  }

  #releaseEnded(): void {
    const { services, now } = this.#simulation;
    const endedIds: string[] = [];
    while (this.#departures.first?.at === now) {
      endedIds.push((this.#departures.shift() as Departure).arrival.request.consumer.id);
    }
    const transaction = this.#simulation.createTransaction();
    for (const consumerIds of splitIntoChunks(endedIds, LIMITS.consumersPerCall)) {
      releaseConsumers({ consumerIds }).run(transaction, services);
    }
    services.queues.predictor.recordCommit(transaction.changes, now);
  }

  #enqueueArrivals(transaction: IndexTransaction, arrivals: readonly Arrival[]): void {
    const items = arrivals.map(({ request: { consumer }, requestInput, queue, priority, maxRunSeconds }) => ({
      consumer,
      request: requestInput,
      queue: queue as string,
      priority,
      maxRunSeconds,
    }));
    const result = catchDomainError(() =>
      enqueueItems({ items }, { mayCreateQueues: true }).run(transaction, this.#simulation.services),
    );
    if (result instanceof DomainError) {
      throw this.#createError(arrivals[Number(result.field[1] ?? 0)] as Arrival, result);
    }
  }

  #scheduleArrival(transaction: IndexTransaction, arrival: Arrival): void {
    const { request, requestInput, maxRunSeconds } = arrival;
    const result = catchDomainError(() => {
      const command = scheduleConsumer({ consumer: request.consumer, request: requestInput, maxRunSeconds });
      return transaction.runAtomically(() => command.run(transaction, this.#simulation.services));
    });
    if (result instanceof DomainError && result.code !== 'NO_VALID_HOST' && result.code !== 'QUOTA_EXCEEDED') {
      throw this.#createError(arrival, result);
    }
  }

  #recordStart({ id, anchorIds }: ConsumerRecord): void {
    const { fleet, starts, now } = this.#simulation;
    const arrival = this.#arrivalsById.get(id) as Arrival;
    starts.push({ arrival, atSeconds: now / 1000, hostName: fleet.getHosts(anchorIds)[0]?.root.name ?? '' });
    const at = now + toMilliseconds(arrival.lifetimeSeconds);
    if (at < Infinity) this.#departures.add({ at, arrival });
  }

  /** From the first arrival to the last event. */
  #computeUtilisation(): Record<string, number> {
    const { fleet, now } = this.#simulation;
    const durationMs = now - toMilliseconds(this.#trace.arrivals[0]?.atSeconds ?? 0);
    return Object.fromEntries(
      sumUsage(fleet.trees.providers).flatMap(({ resourceClass, capacity, used }) => {
        const meanUsed = durationMs > 0 ? (this.#resourceMs.get(resourceClass) ?? 0) / durationMs : used;
        return meanUsed > 0 ? [[resourceClass, meanUsed / capacity]] : [];
      }),
    );
  }

  #createError({ line }: Arrival, { message }: DomainError): FileError {
    return new FileError(this.#trace.path, line, null, message);
  }
}

/** Rounds up, so that nothing starts or ends early. The inner rounding discards floating-point error. */
function toMilliseconds(seconds: number): number {
  return Math.ceil(Math.round(1e6 * seconds) / 1000);
}
