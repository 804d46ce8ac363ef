import type { Command, Query } from '../../src/commands/command.ts';
import { FleetServices } from '../../src/commands/services.ts';
import { type Actor, SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { Fleet } from '../../src/fleet/fleet.ts';
import { IndexTransaction } from '../../src/fleet/transaction.ts';
import type { Registry } from '../../src/policies/registry.ts';

export function formatUuid(number: number): string {
  return `00000000-0000-4000-8000-${String(number).padStart(12, '0')}`;
}

/** An index that commands run on directly, so that a property test can try thousands of fleets a second. */
export class CommandRunner {
  readonly fleet = new Fleet();
  readonly services: FleetServices;
  readonly consumers = new Map();
  #ids = 1_000_000;

  constructor(registry?: Registry) {
    this.services = new FleetServices(this.fleet, registry);
  }

  beginTransaction(actor: Actor = SYSTEM_ACTOR): IndexTransaction {
    return new IndexTransaction(this.fleet, {
      actor,
      now: 0,
      generateId: () => formatUuid(this.#ids++),
      consumers: this.consumers,
    });
  }

  run<Result>(command: Command<Result>, actor?: Actor): Result {
    const transaction = this.beginTransaction(actor);
    return transaction.runAtomically(() => command.run(transaction, this.services));
  }

  preview<Result>(query: Query<Result>): Result {
    const transaction = this.beginTransaction();
    return transaction.runAndRollback(() => query.run(transaction, this.services));
  }
}
