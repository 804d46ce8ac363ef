import type { CapabilityValue } from '../domain/capability.ts';
import type { PlacementRequest } from '../domain/request.ts';
import type { ResourceAmount } from '../domain/resources.ts';
import type { SchedulingRequest } from '../domain/scheduling-request.ts';
import type { ServerGroupRecord } from '../domain/server-group.ts';
import type { Rule } from './rules.ts';

// The read-only interfaces that a plugin's filters and weighers are written against. docs/batches.md lists them.

export interface Inventory {
  /** `(total - reserved) * allocationRatio`. */
  readonly capacity: number;
  readonly used: number;
  readonly free: number;
}

export interface Provider {
  readonly id: string;
  readonly name: string;
  readonly host: Host;
  readonly parent: Provider | null;
  readonly children: readonly Provider[];
  /** By resource class. */
  readonly inventories: ReadonlyMap<string, Inventory>;
  readonly traits: ReadonlySet<string>;
  /** The ids of its aggregates. */
  readonly aggregates: ReadonlySet<string>;
  readonly capabilities: ReadonlyMap<string, CapabilityValue>;
}

/** A provider tree. */
export interface Host {
  readonly root: Provider;
  /** In order of creation. */
  readonly providers: readonly Provider[];
  readonly consumerCount: number;
}

/** One way to satisfy a request. */
export interface Candidate {
  readonly host: Host;
  /** The amounts that it takes from each provider. */
  readonly totals: readonly { readonly provider: Provider; readonly resources: readonly ResourceAmount[] }[];
}

export interface RequestContext {
  readonly request: PlacementRequest;
}

export interface SchedulingContext extends Readonly<SchedulingRequest> {
  readonly serverGroup: ServerGroupRecord | undefined;
}

export interface Filter<Options = unknown> extends Rule<Options> {
  /** Runs once per scheduling request. The returned predicate is true for the hosts that pass. */
  prepare(context: SchedulingContext, options: Options): (host: Host) => boolean;
}

/** Scores each candidate from 0 to 1. A score is cached until its host changes, so it may depend on no other host. */
export interface CandidateWeigher<Options = unknown> extends Rule<Options> {
  readonly weighs: 'candidates';
  prepare(context: RequestContext, options: Options): (candidate: Candidate) => number;
}

/** Scores each host from 0 to 1, again for every scheduling request. */
export interface HostWeigher<Options = unknown> extends Rule<Options> {
  readonly weighs: 'hosts';
  /** Returns undefined if the weigher does not apply to this request. */
  prepare(context: SchedulingContext, options: Options): ((host: Host) => number) | undefined;
}

export type Weigher<Options = unknown> = CandidateWeigher<Options> | HostWeigher<Options>;

export interface RulePlugin {
  readonly filters?: readonly Filter[];
  readonly weighers?: readonly Weigher[];
}

/** Infers the type of a filter's options from their schema. */
export function defineFilter<Options>(filter: Filter<Options>): Filter<Options> {
  return filter;
}

/** Infers the type of a weigher's options from their schema. */
export function defineWeigher<Options>(weigher: Weigher<Options>): Weigher<Options> {
  return weigher;
}
