import { checkProjectAccess } from '../commands/ownership.ts';
import type { FieldPath } from '../domain/errors.ts';
import type { Actor } from '../domain/identity.ts';
import { type AccessPolicy, type Action, DEFAULT_RULES } from './access.ts';
import type { Caller } from './auth/caller.ts';

/** An authenticated caller under the server's access policy. */
export class Principal {
  readonly caller: Caller;
  readonly #policy: AccessPolicy;
  readonly #actors = new Map<Action, Actor>();

  constructor(policy: AccessPolicy, caller: Caller) {
    this.#policy = policy;
    this.caller = caller;
  }

  /** Returns the actor as which the caller does `action`, or throws FORBIDDEN. */
  authorize(action: Action): Actor {
    return this.#actors.get(action) ?? this.#actors.getOrInsert(action, this.#policy.authorize(this.caller, action));
  }

  isAllowed(action: Action): boolean {
    return this.#policy.getScope(this.caller, action) !== 'none';
  }

  listAllowedActions(): Action[] {
    return (Object.keys(DEFAULT_RULES) as Action[]).filter((action) => this.isAllowed(action));
  }

  /** Whether the caller may do `action` in every project. */
  hasFleetScope(action: Action): boolean {
    return this.#policy.getScope(this.caller, action) === 'fleet';
  }

  /** Returns the project that a read covers: `requested`, else a tenant's own project, else null for all projects. */
  resolveProject(action: Action, requested: string | null | undefined, field: FieldPath): string | null {
    const actor = this.authorize(action);
    if (requested != null) checkProjectAccess(actor, requested, field);
    return requested ?? actor.projectScope;
  }
}
