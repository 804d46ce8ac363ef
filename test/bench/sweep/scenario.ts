import type { BenchServer } from '../berth.ts';
import type { Client } from '../client.ts';
import type { Fleet } from '../fleets.ts';

export interface Round {
  client: Client;
  berth: BenchServer;
  fleet: Fleet;
  /** Varies the requests, so that no round hits the cache of an earlier one. */
  roundIndex: number;
  /** A UUID for this round alone. */
  id: string;
  /** Returns the options that name an empty database of the same kind. */
  createDatabase(): Promise<string[]>;
  /** Times one call under a name. The name's first word is the field, route or command that it covers. */
  measure<T>(name: string, call: () => Promise<T>): Promise<T>;
}

/** A sequence of calls that leaves the fleet almost unchanged, so that it can be repeated. */
export type Scenario = (round: Round) => Promise<unknown>;
