import type { Logger } from 'pino';
import type { Fleet } from '../fleet/fleet.ts';
import type { Provider } from '../fleet/provider.ts';
import type { RequestTrace } from '../lib/trace.ts';
import type { Planner } from '../planning/planner.ts';
import type { Registry } from '../policies/registry.ts';
import type { AccessPolicy } from '../service/access.ts';
import type { Caller } from '../service/auth/caller.ts';
import type { EventLog } from '../service/events/event-log.ts';
import { Principal } from '../service/principal.ts';
import type { Store } from '../store/store.ts';
import type { QueryBudget } from './budget.ts';
import { type ProviderSnapshot, ProviderSnapshots } from './fleet/provider-snapshot.ts';

/** The dependencies that live as long as the server. */
export interface Services {
  readonly store: Store;
  readonly eventLog: EventLog;
  readonly access: AccessPolicy;
  readonly logger: Logger;
  readonly registry: Registry;
  readonly planner: Planner;
}

/** The resolvers' context for one operation. */
export class Context extends Principal {
  /** Whether a mutation of this operation has been committed. */
  hasWritten = false;
  readonly services: Services;
  readonly budget: QueryBudget;
  /** Its `signal` aborts when the client disconnects. */
  readonly request: Request;
  readonly trace: RequestTrace;
  #instances: Map<unknown, unknown> | undefined;
  #snapshots: ProviderSnapshots | undefined;

  constructor(services: Services, caller: Caller, budget: QueryBudget, request: Request, trace: RequestTrace) {
    super(services.access, caller);
    this.services = services;
    this.budget = budget;
    this.request = request;
    this.trace = trace;
  }

  get store(): Store {
    return this.services.store;
  }

  /** A reload replaces the index, so do not keep this across an `await`. */
  get fleet(): Fleet {
    return this.services.store.fleet;
  }

  /** Returns `provider` as this reply first read it, so that all its fields are from one commit. */
  getSnapshot(provider: Provider): ProviderSnapshot {
    this.#snapshots ??= new ProviderSnapshots(this.budget.widths?.keys());
    return this.#snapshots.get(provider);
  }

  /** Returns this operation's single result of `create`. */
  getInstance<T>(create: (context: Context) => T): T {
    this.#instances ??= new Map();
    return this.#instances.getOrInsertComputed(create, () => create(this)) as T;
  }

  /** Drops the snapshots and instances, so that later fields see the current state. */
  clearCaches(): void {
    this.#instances = undefined;
    this.#snapshots = undefined;
  }

  /** Prepares for the next event of a subscription. */
  reset(): void {
    this.clearCaches();
    this.budget.reset();
  }
}
