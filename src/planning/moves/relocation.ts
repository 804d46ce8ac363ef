import { type ConsumerRecord, formatTotalsKey } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import { compareText } from '../../domain/input.ts';
import type { ServerGroupRecord } from '../../domain/server-group.ts';
import type { Host } from '../../fleet/provider.ts';
import { sum } from '../../lib/numbers.ts';
import { groupByDomain } from '../../packing/gang-search/demand.ts';
import { STEP_COSTS, type StepBudget } from '../../packing/gang-search/step-budget.ts';
import type { HostSelector } from '../../scheduler/host-selector.ts';
import type { MoveSimulation } from './simulation.ts';

/** Yields once for each way to do something, with that way applied, the number of displacements still allowed. */
type Alternatives = Generator<number, void>;

/**
 * Ejection chains: moves a consumer directly, or after displacing others from its destination, recursively.
 * A consumer may be displaced again. Resuming a generator reverts its last alternative; abandoning it keeps that one.
 */
export class Relocator {
  readonly #simulation: MoveSimulation;
  readonly #budget: StepBudget;
  /** The consumers whose relocation is in progress, which must not be displaced. */
  readonly #activeIds = new Set<string>();

  constructor(simulation: MoveSimulation, budget: StepBudget) {
    this.#simulation = simulation;
    this.#budget = budget;
  }

  /**
   * The ways to move `consumerId`, alone or else with its affinity group, by displacing at most `maxDisplaced` others.
   * Direct moves come first, and of those the one that the weighers select.
   */
  *relocate(consumerId: string, maxDisplaced: number, isDisplaced = false): Alternatives {
    const simulation = this.#simulation;
    const { hosts } = simulation.fleet.trees;
    for (const remaining of this.#startMove(consumerId, hosts, maxDisplaced))
      yield* this.#finishMoves([consumerId], remaining);

    const group = simulation.getServerGroup(simulation.getConsumer(consumerId));
    if (group?.policy !== 'AFFINITY') return;
    const memberIds = [...simulation.fleet.serverGroups.getMembers(group).keys()].sort(compareText);
    const remaining = maxDisplaced - (isDisplaced ? memberIds.length - 1 : 0);
    const isMovable = (id: string): boolean => id === consumerId || this.#canDisplace(simulation.getConsumer(id));
    if (memberIds.length > 1 && remaining >= 0 && memberIds.every(isMovable))
      yield* this.#relocateGroup(group, memberIds, remaining);
  }

  /** The members leave their group while they start to move, and are confined to one new domain instead. */
  *#relocateGroup(group: ServerGroupRecord, memberIds: readonly string[], maxDisplaced: number): Alternatives {
    const simulation = this.#simulation;
    const { fleet, table } = simulation;
    const sizes = memberIds.map((id) => simulation.getSizes(simulation.getConsumer(id)));
    const totals = table.classes.map((_, dimension) => sum(sizes.map((row) => row[dimension] as number)));
    const sourceHosts = fleet.getHosts(memberIds.flatMap((id) => simulation.getConsumer(id).anchorIds));

    const savepoint = simulation.createSavepoint();
    simulation.setServerGroup(memberIds, null);
    this.#budget.spend(fleet.trees.hosts.length * STEP_COSTS.providerVisit);
    for (const domain of groupByDomain(fleet, fleet.trees.hosts, group.domain)) {
      const hasCapacity = totals.every(
        (total, dimension) => total <= sum(domain.map((host) => table.getAvailable(host, dimension))),
      );
      if (sourceHosts.some((host) => domain.includes(host)) || (!hasCapacity && maxDisplaced === 0)) continue;
      for (const remaining of this.#startMoves(memberIds, domain, maxDisplaced)) {
        const started = simulation.createSavepoint();
        simulation.setServerGroup(memberIds, group.name);
        yield* this.#finishMoves(memberIds, remaining);
        simulation.rollback(started);
      }
    }
    simulation.rollback(savepoint);
  }

  *#startMoves(consumerIds: readonly string[], hosts: readonly Host[], maxDisplaced: number): Alternatives {
    const [firstId, ...otherIds] = consumerIds;
    if (firstId === undefined) return yield maxDisplaced;
    for (const id of otherIds) this.#activeIds.add(id);
    for (const remaining of this.#startMove(firstId, hosts, maxDisplaced))
      yield* this.#startMoves(otherIds, hosts, remaining);
    for (const id of otherIds) this.#activeIds.delete(id);
  }

  *#finishMoves(consumerIds: readonly string[], remaining: number): Alternatives {
    const savepoint = this.#simulation.createSavepoint();
    this.#simulation.finishMoves(consumerIds);
    for (const id of consumerIds) this.#activeIds.delete(id);
    yield remaining;
    for (const id of consumerIds) this.#activeIds.add(id);
    this.#simulation.rollback(savepoint);
  }

  *#startMove(consumerId: string, hosts: readonly Host[], maxDisplaced: number): Alternatives {
    const simulation = this.#simulation;
    const consumer = simulation.getConsumer(consumerId);
    const selector = this.#budget.isExhausted ? undefined : simulation.createSelector(consumer);
    if (!selector || selector instanceof DomainError) return;
    const sizes = simulation.getSizes(consumer);
    this.#budget.spend(STEP_COSTS.placement + hosts.length * STEP_COSTS.tableLookup);

    const wasActive = this.#activeIds.has(consumerId);
    this.#activeIds.add(consumerId);
    for (const host of this.#findFreeHosts(selector, sizes, hosts))
      yield* this.#startMoveTo(selector, host, maxDisplaced);
    if (maxDisplaced > 0) {
      for (const host of this.#sortByShortage(sizes, hosts)) {
        if (this.#budget.isExhausted) break;
        yield* this.#displaceAndStart(selector, host, this.#findBlockers(consumer, host), maxDisplaced);
      }
    }
    if (!wasActive) this.#activeIds.delete(consumerId);
  }

  *#startMoveTo(selector: HostSelector, host: Host, remaining: number): Alternatives {
    const simulation = this.#simulation;
    for (const candidate of simulation.findCandidates(selector, host)) {
      if (this.#budget.isExhausted) return;
      this.#budget.spend(STEP_COSTS.placement);
      const savepoint = simulation.createSavepoint();
      if (simulation.startMove(selector.context.consumer.id, candidate)) yield remaining;
      simulation.rollback(savepoint);
    }
  }

  /** Displaces each subset of `blockerIds` after which the consumer first fits on `host`, and starts its move. */
  *#displaceAndStart(
    selector: HostSelector,
    host: Host,
    blockerIds: readonly string[],
    maxDisplaced: number,
  ): Alternatives {
    for (const [index, blockerId] of blockerIds.entries()) {
      if (this.#budget.isExhausted) return;
      const laterIds = blockerIds.slice(index + 1);
      if (!this.#fitsWithout(selector, host, [blockerId, ...laterIds])) return;
      if (maxDisplaced === 1 && !this.#fitsWithout(selector, host, [blockerId])) continue;
      if (!this.#canDisplace(this.#simulation.getConsumer(blockerId))) continue;
      for (const remaining of this.relocate(blockerId, maxDisplaced - 1, true)) {
        if (this.#fitsWithout(selector, host, [])) yield* this.#startMoveTo(selector, host, remaining);
        else if (remaining > 0) yield* this.#displaceAndStart(selector, host, laterIds, remaining);
      }
    }
  }

  /** The hosts that may have enough free capacity, with the weighers' choice first. */
  *#findFreeHosts(selector: HostSelector, sizes: readonly number[], hosts: readonly Host[]): Generator<Host> {
    const { table, fleet } = this.#simulation;
    const { currentHosts } = selector;
    const mayFit = (host: Host): boolean => table.mayFit({ sizes }, host) || currentHosts.includes(host);
    const isRanked =
      hosts === fleet.trees.hosts &&
      hosts.some((host) => table.mayFit({ sizes }, host) && !currentHosts.includes(host));
    const best = isRanked ? this.#selectBestHost(selector) : undefined;
    if (best) yield best;
    for (const host of isRanked && !best ? currentHosts : hosts) {
      if (host === best || !mayFit(host)) continue;
      if (this.#budget.isExhausted) return;
      this.#budget.spend(STEP_COSTS.hostSearch);
      yield host;
    }
  }

  #selectBestHost(selector: HostSelector): Host | undefined {
    const currentKey = formatTotalsKey(this.#simulation.getConsumer(selector.context.consumer.id).allocations);
    return selector.runWithoutConsumer(() => {
      const best = selector.selectBest();
      if (!best || formatTotalsKey(best.allocations) !== currentKey) return best?.host;
      return selector.selectBestAmong((host) => !selector.currentHosts.includes(host))?.host;
    });
  }

  /** The enabled hosts that are large enough, by the fraction of their capacity that would have to be freed. */
  #sortByShortage(sizes: readonly number[], hosts: readonly Host[]): Host[] {
    const { table } = this.#simulation;
    this.#budget.spend(hosts.length * STEP_COSTS.providerVisit);
    const computeShortage = (host: Host): number =>
      sizes.reduce((total, size, dimension) => {
        const missing = size - table.getAvailable(host, dimension);
        const capacity = table.getCapacity(host, dimension);
        return missing <= 0
          ? total
          : total + (missing > capacity - table.getFree(host, dimension) ? Infinity : missing / capacity);
      }, 0);
    return hosts
      .map((host) => ({ host, shortage: host.isEnabled ? computeShortage(host) : Infinity }))
      .filter(({ shortage }) => shortage < Infinity)
      .sort((a, b) => a.shortage - b.shortage)
      .map(({ host }) => host);
  }

  /** The consumers that may keep `consumer` off `host`, smallest first: those on it, and its anti-affinity peers. */
  #findBlockers(consumer: ConsumerRecord, host: Host): string[] {
    const simulation = this.#simulation;
    const {
      table,
      fleet: { serverGroups },
    } = simulation;
    const group = simulation.getServerGroup(consumer);
    const blockers = new Set(simulation.getConsumersOn(host));
    if (group?.policy === 'ANTI_AFFINITY' && group.domain !== 'host') {
      const domains = new Set(serverGroups.getDomains(host, group.domain));
      for (const member of serverGroups.getMembers(group).values()) {
        if (!serverGroups.getMemberDomains(group, member).isDisjointFrom(domains))
          blockers.add(simulation.getConsumer(member.id));
      }
    }
    this.#budget.spend(blockers.size * STEP_COSTS.providerVisit);
    return [...blockers]
      .filter((blocker) => this.#canDisplace(blocker))
      .map((blocker) => ({
        id: blocker.id,
        size: sum(
          simulation
            .getSizes(blocker)
            .map((size, dimension) => size / (table.getCapacity(host, dimension) || Infinity)),
        ),
      }))
      .sort((a, b) => a.size - b.size || compareText(a.id, b.id))
      .map(({ id }) => id);
  }

  #canDisplace(consumer: ConsumerRecord): boolean {
    return !this.#activeIds.has(consumer.id) && this.#simulation.isDisplaceable(consumer);
  }

  #fitsWithout(selector: HostSelector, host: Host, consumerIds: readonly string[]): boolean {
    const { transaction } = this.#simulation;
    this.#budget.spend(STEP_COSTS.hostSearch * (2 + consumerIds.length));
    return transaction.runAndRollback(() => {
      for (const id of [selector.context.consumer.id, ...consumerIds]) transaction.remove('consumer', id);
      return selector.selectOnHost(host) !== undefined;
    });
  }
}
