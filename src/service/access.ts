import { z } from 'zod';
import { DomainError } from '../domain/errors.ts';
import type { Actor } from '../domain/identity.ts';
import { parseInput } from '../domain/input.ts';
import type { Caller } from './auth/caller.ts';

// A grant is "ROLE", for every project; "ROLE@project", for the caller's own project only;
// "ROLE@fleet", for every project if the caller has no project; or "*", for every caller.
const OPERATORS = ['admin', 'service'];
const OBSERVERS = [...OPERATORS, 'reader@fleet'];
const OBSERVERS_AND_TENANTS = [...OBSERVERS, 'member@project', 'reader@project'];
const OPERATORS_AND_MEMBERS = [...OPERATORS, 'member@project'];

/** The grants of each action, for both APIs. */
export const DEFAULT_RULES = {
  'providers:read': OBSERVERS,
  'providers:write': OPERATORS,
  'candidates:read': OBSERVERS,
  'consumers:read': OBSERVERS_AND_TENANTS,
  'consumers:claim': OPERATORS,
  'consumers:reshape': OPERATORS,
  'consumers:schedule': OPERATORS_AND_MEMBERS,
  'consumers:pin': OPERATORS,
  'consumers:release': OPERATORS_AND_MEMBERS,
  'usage:read': OBSERVERS_AND_TENANTS,
  'explanations:read': OBSERVERS_AND_TENANTS,
  'serverGroups:read': OBSERVERS_AND_TENANTS,
  'serverGroups:write': OPERATORS_AND_MEMBERS,
  'policies:read': OBSERVERS,
  'policies:write': ['admin'],
  'queues:read': OBSERVERS_AND_TENANTS,
  'queues:write': OPERATORS,
  'quotas:read': OBSERVERS_AND_TENANTS,
  'quotas:write': ['admin'],
  'history:read': OBSERVERS_AND_TENANTS,
  'metrics:read': OBSERVERS,
  'fleet:import': ['admin'],
  'tokens:manage': ['admin'],
} satisfies Record<string, readonly string[]>;

export type Action = keyof typeof DEFAULT_RULES;

/** The projects for which a caller may do an action: all, its own, or none. */
export type AccessScope = 'fleet' | 'project' | 'none';

const overridesInput = z.partialRecord(
  z.enum(Object.keys(DEFAULT_RULES) as Action[]),
  z.array(z.string().regex(/^(\*|[^@*]+(@project|@fleet)?)$/, 'must be ROLE, ROLE@project, ROLE@fleet or *')),
);

export class AccessPolicy {
  readonly #overrides: Partial<Record<Action, readonly string[]>>;

  /** `overrides` is the content of the --access-rules file: grants that replace the default ones of some actions. */
  constructor(overrides: unknown = {}) {
    this.#overrides = parseInput(overridesInput, overrides);
  }

  getScope({ roles, projectId, isKeystoneUser }: Caller, action: Action): AccessScope {
    const override = this.#overrides[action];
    // In OpenStack, Nova acts for the tenants: Placement lets them read their project's usage and nothing else.
    const allowsProjectGrants = !isKeystoneUser || override !== undefined || action === 'usage:read';
    let scope: AccessScope = 'none';
    for (const grant of override ?? DEFAULT_RULES[action]) {
      if (grant === '*') return 'fleet';
      const [role = '', qualifier] = grant.split('@');
      if (!roles.includes(role)) continue;
      if (qualifier === undefined || (qualifier === 'fleet' && projectId === null)) return 'fleet';
      if (qualifier === 'project' && projectId !== null && allowsProjectGrants) scope = 'project';
    }
    return scope;
  }

  /** Returns the actor as which `caller` does `action`, or throws FORBIDDEN. */
  authorize(caller: Caller, action: Action): Actor {
    const scope = this.getScope(caller, action);
    if (scope === 'none') throw new DomainError('FORBIDDEN', `This needs the right to ${action}`);
    return { name: caller.name, projectScope: scope === 'project' ? caller.projectId : null };
  }
}
