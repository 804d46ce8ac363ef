import type { z } from 'zod';
import type { PlacementRequest } from '../domain/request.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { ServerGroupRecord } from '../domain/server-group.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host, Provider } from '../fleet/provider.ts';
import type { Candidate } from '../search/candidate.ts';
import type { FleetStatistics } from './fleet-statistics.ts';

// The contracts of filters and weighers inside the scheduler. Plugins implement the subset in plugin-api.ts.
// A rule only reads: admission checks capacity, quotas and hard affinity whatever a rule returns.

/** The input of a rule that does not depend on the consumer or its hints. */
export interface RequestContext {
  readonly statistics: FleetStatistics;
  readonly request: PlacementRequest;
}

export interface SchedulingContext extends Readonly<SchedulingRequest> {
  readonly fleet: Fleet;
  readonly serverGroup: ServerGroupRecord | undefined;
}

export interface Rule<Options = unknown> {
  /** The name that a policy uses. */
  readonly name: string;
  readonly description: string;
  /** Validates a policy's options when it is saved. Without it, the rule takes none. */
  readonly options?: z.ZodType<Options>;
}

/**
 * What the result of a rule depends on:
 * - `aggregates`: only the aggregates of the host's root, so one host answers for all that are in the same ones;
 * - `configuration`: anything about the host but its usage;
 * - `usage`: anything.
 */
export type Dependency = 'aggregates' | 'configuration' | 'usage';

interface HostRule<Options> extends Rule<Options> {
  readonly dependsOn: Dependency;
}

export interface Filter<Options = unknown> extends HostRule<Options> {
  /** Runs once per scheduling request. The returned predicate is true for the hosts that pass. */
  prepare(context: SchedulingContext, options: Options): (host: Host) => boolean;
}

/** Scores hosts from 0 to 1, again for every scheduling request. */
export interface HostWeigher<Options = unknown> extends HostRule<Options> {
  readonly weighs: 'hosts';
  /** Returns undefined if the weigher does not apply to this request. */
  prepare(context: SchedulingContext, options: Options): ((host: Host) => number) | undefined;
}

/** The capacity of one resource class, summed over a tree, across a set of hosts. */
export interface CapacityRange {
  min: number;
  /** Infinity if the hosts can also take the class from a sharing provider. */
  max: number;
}

/**
 * A candidate weigher, prepared for one request. The two optional members give an upper bound,
 * `score(candidate) <= getHostBound(candidate.host) + getSizeBound(capacities)`, which lets the scheduler skip hosts.
 * Without either, the bound is 1.
 */
export interface CandidateScorer {
  /** From 0 to 1, higher being better. It may depend on the state of the candidate's host, not on its identity. */
  score(candidate: Candidate): number;
  /** May depend on which classes are requested, but not on the amounts or on any other part of the request. */
  getHostBound?(host: Host, reachableProviders: readonly Provider[]): number;
  /** `capacities` has a range for each requested class, which includes the candidate's host. */
  getSizeBound?(capacities: ReadonlyMap<string, CapacityRange>): number;
}

/** Scores each way to place a request, so it chooses among hosts and among the providers of one host. */
export interface CandidateWeigher<Options = unknown> extends Rule<Options> {
  readonly weighs: 'candidates';
  /** Returns undefined if the weigher does not apply to requests for these resource classes. */
  prepare(context: RequestContext, options: Options): CandidateScorer | undefined;
}

export type Weigher<Options = unknown> = CandidateWeigher<Options> | HostWeigher<Options>;

/** Infers the type of a filter's options from their schema. */
export function defineFilter<Options>(filter: Filter<Options>): Filter<Options> {
  return filter;
}

/** Infers the type of a weigher's options from their schema. */
export function defineWeigher<Options>(weigher: Weigher<Options>): Weigher<Options> {
  return weigher;
}
