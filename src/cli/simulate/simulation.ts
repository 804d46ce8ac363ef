import { randomUUID } from 'node:crypto';
import { setAggregate } from '../../commands/aggregates.ts';
import type { Command } from '../../commands/command.ts';
import { setPolicy } from '../../commands/policies.ts';
import { setQueue } from '../../commands/queues.ts';
import { setQuota } from '../../commands/quotas.ts';
import { FleetServices } from '../../commands/services.ts';
import { syncProviderTrees } from '../../commands/sync-provider-trees.ts';
import type { ConsumerRecord } from '../../domain/consumer.ts';
import { SYSTEM_ACTOR } from '../../domain/identity.ts';
import { Fleet } from '../../fleet/fleet.ts';
import { IndexTransaction } from '../../fleet/transaction.ts';
import type { Registry } from '../../policies/registry.ts';
import { QueueHierarchy } from '../apply/queue-hierarchy.ts';
import type { FileEntry, FleetDescription } from '../files/description.ts';
import { validateEntry } from '../files/validation.ts';
import type { Start } from './arrival.ts';

export interface SimulationResult {
  readonly strategy: string;
  readonly placed: number;
  readonly unplaced: number;
  /** The peak number of hosts with consumers. */
  readonly hostsUsed: number;
  /** By class. For a strategy: of the hosts in use, averaged over the ticks. For queues: of the fleet, over time. */
  readonly utilisation: Record<string, number>;
  readonly seconds: number;
}

/** An in-memory fleet with a virtual clock, on which the server's own commands run. */
export class Simulation {
  readonly fleet = new Fleet();
  readonly services: FleetServices;
  readonly starts: Start[] = [];
  /** The virtual clock, in milliseconds. */
  now = 0;
  readonly #consumers = new Map<string, ConsumerRecord>();

  constructor({ aggregates = [], providers = [], policies = [] }: FleetDescription, registry: Registry) {
    this.services = new FleetServices(this.fleet, registry);
    this.#runCommands(aggregates, setAggregate);
    this.#runCommands(providers, (tree) => syncProviderTrees({ trees: [tree] }), 2);
    this.#runCommands(policies, (policy) => setPolicy(policy, registry));
  }

  applyQueuesAndQuotas({ queues = [], quotas = [] }: FleetDescription): void {
    this.#runCommands(new QueueHierarchy([], queues).sortParentsFirst(queues), setQueue);
    this.#runCommands(quotas, setQuota);
  }

  /** Its changes persist unless they are rolled back. */
  createTransaction(): IndexTransaction {
    return new IndexTransaction(this.fleet, {
      actor: SYSTEM_ACTOR,
      now: this.now,
      generateId: randomUUID,
      consumers: this.#consumers,
    });
  }

  #runCommands<Input>(
    entries: readonly FileEntry<Input>[],
    command: (input: Input) => Command<unknown>,
    prefixLength = 0,
  ): void {
    for (const entry of entries) {
      validateEntry(entry, (input) => command(input).run(this.createTransaction(), this.services), prefixLength);
    }
  }
}
