import { DomainError } from '../domain/errors.ts';
import { compareText } from '../domain/input.ts';
import type { PolicyRecord } from '../domain/policy.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/provider.ts';

const NO_POLICIES: readonly PolicyRecord[] = [];

/** The policies that apply to a client. Each list is in order of precedence. */
export interface EffectivePolicies {
  /** Its service class's, then its project's. These outrank any aggregate's. */
  readonly clientPolicies: readonly PolicyRecord[];
  readonly global: readonly PolicyRecord[];
}

/** The stored policies, indexed by scope. */
export class PolicyIndex {
  #cached: { readonly globalVersion: number; readonly scopes: Scopes } | undefined;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  get #scopes(): Scopes {
    const { globalVersion } = this.#fleet;
    if (this.#cached?.globalVersion !== globalVersion) {
      this.#cached = { globalVersion, scopes: groupByScope(this.#fleet.getTable('policy').values()) };
    }
    return this.#cached.scopes;
  }

  /** With no project, as an operator may ask, every service class is open. */
  getEffectivePolicies(projectId: string | null, serviceClass: string | null): EffectivePolicies {
    const { byServiceClass, byProject, global } = this.#scopes;
    const projectPolicies = (projectId !== null && byProject.get(projectId)) || NO_POLICIES;
    if (serviceClass === null) return { clientPolicies: projectPolicies, global };

    const field = ['hints', 'serviceClass'];
    const classPolicies = byServiceClass.get(serviceClass);
    if (!classPolicies)
      throw new DomainError('NOT_FOUND', `No policy defines service class "${serviceClass}"`, { field });
    if (
      projectId !== null &&
      !classPolicies.every(({ allowedProjects }) => allowedProjects?.includes(projectId) ?? true)
    ) {
      const message = `Project "${projectId}" may not use service class "${serviceClass}"`;
      throw new DomainError('POLICY_VIOLATION', message, { field });
    }
    return { clientPolicies: [...classPolicies, ...projectPolicies], global };
  }

  /** The policies of every aggregate. */
  get aggregatePolicies(): readonly PolicyRecord[] {
    return this.#scopes.aggregatePolicies;
  }

  /** The policies of the aggregates that a host is in. */
  getHostPolicies({ root }: Host): readonly PolicyRecord[] {
    const { byAggregate, byAggregateSet } = this.#scopes;
    if (byAggregate.size === 0) return NO_POLICIES;
    return byAggregateSet.getOrInsertComputed(root.aggregates, () =>
      root.record.aggregates.flatMap((id) => byAggregate.get(id) ?? NO_POLICIES).sort(compareByPriority),
    );
  }

  /** All that apply to a client on a host, or on a host in no aggregate, most specific first. */
  getApplicablePolicies({ clientPolicies, global }: EffectivePolicies, host: Host | undefined): PolicyRecord[] {
    return [...clientPolicies, ...(host ? this.getHostPolicies(host) : NO_POLICIES), ...global];
  }
}

/** A policy's stored versions, newest first. */
export function getRevisions(fleet: Fleet, name: string): PolicyRecord[] {
  const revisions = [...fleet.getTable('policyRevision').values()].filter((revision) => revision.name === name);
  return revisions.sort((a, b) => b.version - a.version);
}

export function hasWeighers(policy: PolicyRecord): boolean {
  return policy.weighers.length > 0;
}

interface Scopes {
  readonly global: PolicyRecord[];
  readonly aggregatePolicies: PolicyRecord[];
  readonly byAggregate: Map<string, PolicyRecord[]>;
  /** Filled on demand. Providers in the same aggregates share one set. */
  readonly byAggregateSet: WeakMap<ReadonlySet<string>, PolicyRecord[]>;
  readonly byProject: Map<string, PolicyRecord[]>;
  readonly byServiceClass: Map<string, PolicyRecord[]>;
}

function compareByPriority(a: PolicyRecord, b: PolicyRecord): number {
  return b.priority - a.priority || compareText(a.name, b.name);
}

function groupByScope(policies: Iterable<PolicyRecord>): Scopes {
  const scopes: Scopes = {
    global: [],
    aggregatePolicies: [],
    byAggregate: new Map(),
    byAggregateSet: new WeakMap(),
    byProject: new Map(),
    byServiceClass: new Map(),
  };
  for (const policy of [...policies].sort(compareByPriority)) {
    const { aggregateId, projectId, serviceClass } = policy.scope;
    if (serviceClass !== null) scopes.byServiceClass.getOrInsertComputed(serviceClass, () => []).push(policy);
    else if (projectId !== null) scopes.byProject.getOrInsertComputed(projectId, () => []).push(policy);
    else if (aggregateId === null) scopes.global.push(policy);
    else {
      scopes.byAggregate.getOrInsertComputed(aggregateId, () => []).push(policy);
      scopes.aggregatePolicies.push(policy);
    }
  }
  return scopes;
}
