import type { Host } from '../fleet/provider.ts';
import type { UsageModel } from '../fleet/usage-overlay.ts';
import { STEP_COSTS } from '../packing/gang-search/step-budget.ts';
import type { ConstraintFilter } from './constraint-filter.ts';
import type { GrantContext } from './context.ts';
import type { EligibilityCache } from './eligibility.ts';
import { type Demand, type Entry, UNCHECKED } from './entry.ts';
import { type Block, type EntryList, iterateMutable } from './entry-list.ts';
import { countCopies, getHostAvailability, PHYSICAL_USAGE } from './host-resources.ts';
import type { HostSet } from './host-set.ts';
import { LimitChecker } from './limits.ts';
import type { PendingQueue } from './pending-index.ts';
import type { Shape } from './shapes.ts';
import type { SlotArrayCache } from './slot-arrays.ts';
import { createBinding, createCurrentModel } from './usage-models.ts';
import type { Vacancy, VacancyLog } from './vacancy-log.ts';

type DemandTest = (limits: LimitChecker, demand: Demand) => boolean;

/** A `GrantContext` with the caches that scans read. */
export interface ScanContext extends GrantContext {
  readonly eligibility: EligibilityCache;
  readonly vacancies: VacancyLog;
  readonly constraints: ConstraintFilter;
  readonly slotArrays: SlotArrayCache;
}

/**
 * Scans one queue during one scheduling cycle. Each scan skips whole blocks by their summaries, so its cost
 * follows the entries that could use the hosts in question, and not the length of the queue.
 */
export class QueueCursor {
  readonly name: string;
  /** The first feasible entry. Those behind it leave its totals free in the quota and the maximum. */
  first: Entry | undefined;
  /** The first entry that waits only for capacity. */
  head: Entry | undefined;
  /** For each shape of a single item that did not fit in this cycle, the lowest such `maxRunMs`. */
  readonly #failedShapes = new Map<Shape, number>();
  #limits: { readonly projectId: string; readonly version: number; readonly checker: LimitChecker } | undefined;
  readonly #context: ScanContext;
  readonly #queue: PendingQueue;

  constructor(context: ScanContext, name: string, queue: PendingQueue) {
    this.#context = context;
    this.name = name;
    this.#queue = queue;
  }

  /** Sets `first` and `head`. */
  findHead(): void {
    // Usually the head is the queue's first entry, which spares a scan in each of many queues.
    const { lists } = this.#queue;
    const entry = lists.size === 1 ? lists.values().next().value?.blocks[0]?.entries[0] : undefined;
    if (entry && !this.#getLimits(entry).findExceeded(entry) && this.getEligibleHosts(entry)) {
      this.first = entry;
      this.head = entry;
      return;
    }
    this.first = this.#findFeasible((limits, demand) => !limits.findExceededAlone(demand));
    const isFirstHead = !this.first || this.isWithinLimits(this.first);
    this.head = isFirstHead
      ? this.first
      : this.#findFeasible((limits, demand) => !limits.findExceeded(demand, this.first));
  }

  getEligibleHosts(entry: Entry): HostSet | undefined {
    return this.#context.eligibility.getEntryHosts(this.#context, entry);
  }

  isWithinLimits(entry: Entry): boolean {
    return !this.#getLimits(entry).findExceeded(entry, entry === this.first ? undefined : this.first);
  }

  /** Up to `limit` hosts that improved since `entry` was last checked, and that may have the capacity for a member. */
  findCandidateHosts(entry: Entry, limit: number): Host[] {
    const { pending, vacancies } = this.#context;
    return this.#filterVacancies(vacancies.getImprovedSince(pending.getCheckedAt(entry)), entry, entry, limit).map(
      ({ host }) => host,
    );
  }

  /** Records that `entry` does not fit now. */
  markFailed(entry: Entry): void {
    const { pending, vacancies } = this.#context;
    pending.setCheckedAt(entry, vacancies.time);
    if (entry.isGang) return;
    const shape = entry.shapes[0] as Shape;
    this.#failedShapes.set(shape, Math.min(entry.maxRunMs, this.#failedShapes.get(shape) ?? Infinity));
  }

  /** Yields, in queue order, the entries behind a failed head that are within their limits and may fit. */
  scanCandidates(): Generator<Entry> {
    return this.#queue.merge((list) => this.#scanList(list));
  }

  /** Yields, in queue order, the entries that are within their limits and for which `host` is eligible. */
  *scanEligible(host: Host): Generator<Entry> {
    const { eligibility, constraints } = this.#context;
    const capacity = eligibility.getCapacity(host);
    const mayUseHost = (demand: Demand): boolean =>
      countCopies(capacity, demand.requirements) > 0 && constraints.allows(demand, host);
    const entries = this.#scan((limits, demand) => !limits.findExceeded(demand) && mayUseHost(demand));
    for (const entry of entries) if (this.isWithinLimits(entry) && this.getEligibleHosts(entry)?.has(host)) yield entry;
  }

  /** Yields, in queue order, the entries that are within their limits. */
  scanWithinLimits(): IteratorObject<Entry> {
    return this.#scan((limits, demand) => !limits.findExceeded(demand)).filter((entry) => this.isWithinLimits(entry));
  }

  /** A grant changes `PendingIndex.version`, and so replaces the checker. */
  #getLimits({ projectId }: Entry | EntryList): LimitChecker {
    const { version } = this.#context.pending;
    if (this.#limits?.projectId !== projectId || this.#limits.version !== version)
      this.#limits = { projectId, version, checker: new LimitChecker(this.#context, this.name, projectId) };
    return this.#limits.checker;
  }

  /** The entries that pass `test`, which must also pass the summary of any block that has such an entry. */
  #scan(test: DemandTest): Generator<Entry> {
    return this.#queue.merge((list) => this.#scanBlocks(list, test));
  }

  *#scanBlocks(list: EntryList, test: DemandTest): Generator<Entry> {
    const limits = this.#getLimits(list);
    for (const block of list.blocks) {
      // The first entry is tested first, which usually avoids rebuilding the summary after a grant.
      if (!test(limits, block.entries[0] as Entry) && !test(limits, block.summary)) continue;
      if (!this.#isInfeasible(block)) for (const entry of block.entries) if (test(limits, entry)) yield entry;
    }
  }

  #findFeasible(test: DemandTest): Entry | undefined {
    const { fleet, pending, eligibility } = this.#context;
    const infeasibleCounts = new Map<Block, number>();
    return this.#scan(test).find((entry) => {
      if (this.getEligibleHosts(entry)) return true;
      const block = pending.getList(entry).getBlock(entry);
      infeasibleCounts.set(block, (infeasibleCounts.get(block) ?? 0) + 1);
      if (infeasibleCounts.get(block) === block.entries.length) {
        block.infeasibleAt = {
          configurationPosition: fleet.configurationChanges.position,
          ruleVersion: eligibility.ruleVersion,
        };
      }
      return false;
    });
  }

  /** Whether no entry of `block` was feasible, and no host that was reconfigured since could take one. */
  #isInfeasible(block: Block): boolean {
    const { fleet, eligibility, constraints } = this.#context;
    if (block.infeasibleAt?.ruleVersion !== eligibility.ruleVersion) return false;
    const { summary } = block;
    const mayHelp = (host: Host): boolean =>
      !host.isRemoved &&
      countCopies(eligibility.getCapacity(host), summary.requirements) > 0 &&
      constraints.allows(summary, host);
    const isUnchanged =
      fleet.configurationChanges.getHostsSince(block.infeasibleAt.configurationPosition)?.values().some(mayHelp) ===
      false;
    block.infeasibleAt = isUnchanged
      ? { ...block.infeasibleAt, configurationPosition: fleet.configurationChanges.position }
      : undefined;
    return isUnchanged;
  }

  *#scanList(list: EntryList): Generator<Entry> {
    const { fleet, pending, vacancies, budget } = this.#context;
    const ownerBlocks = new Set<Block>();
    for (const id of fleet.timeline.getOwnerIds(this.name)) {
      const owner = pending.getEntry(id);
      if (owner?.projectId === list.projectId && owner.item.startAt === null) ownerBlocks.add(list.getBlock(owner));
    }
    for (const block of iterateMutable(list.blocks)) {
      const limits = this.#getLimits(list);
      const { summary, uncheckedSummary } = block;
      // An entry that a limit blocks keeps its `checkedAt`, so it later sees every host that improved meanwhile.
      if (limits.findExceeded(summary, this.first)) continue;
      const hasUnchecked = uncheckedSummary !== null && !limits.findExceeded(uncheckedSummary, this.first);
      // The first entry is bound by the fewest set-asides, unless another has a set-aside of its own.
      const leastBound = ownerBlocks.has(block) ? undefined : block.entries[0];
      const improved = vacancies.getImprovedSince(hasUnchecked ? UNCHECKED : block.checkedAt);
      const isKnownToFail = leastBound && this.#hasFailed(summary.commonShape, summary.maxRunMs);
      const blockVacancies = isKnownToFail ? [] : this.#filterVacancies(improved, summary, leastBound);
      const vacanciesByTime = new Map<number, Vacancy[]>();
      let hasProgress = false;

      for (const entry of blockVacancies.length > 0 || hasUnchecked ? iterateMutable(block.entries) : []) {
        const checkedAt = block.getCheckedAt(entry);
        if (checkedAt === vacancies.time) continue;
        if (!this.isWithinLimits(entry)) {
          block.setCheckedAt(entry, UNCHECKED);
          continue;
        }
        const hasFailed =
          !entry.isGang &&
          !fleet.timeline.owners.has(entry.item.id) &&
          this.#hasFailed(entry.shapes[0], entry.maxRunMs);
        const recent = hasFailed
          ? []
          : vacanciesByTime.getOrInsertComputed(checkedAt, () =>
              blockVacancies.filter(({ improvedAt }) => improvedAt > checkedAt),
            );
        if (this.#filterVacancies(recent, entry, entry, 1).length > 0 && this.getEligibleHosts(entry)) {
          yield entry;
        } else {
          block.setCheckedAt(entry, vacancies.time);
          hasProgress = true;
          budget.spend(STEP_COSTS.providerVisit);
        }
      }
      block.checkedAt = vacancies.time;
      if (hasProgress) budget.checkpoint();
    }
  }

  #hasFailed(shape: Shape | undefined, maxRunMs: number): boolean {
    const failedRunMs = shape && this.#failedShapes.get(shape);
    return failedRunMs !== undefined && failedRunMs <= maxRunMs;
  }

  /** Keeps up to `limit` vacancies that may fit `demand`, beside the promises that bind `claimant`. */
  #filterVacancies(
    candidates: Iterable<Vacancy>,
    demand: Demand,
    claimant: Entry | undefined,
    limit = Infinity,
  ): Vacancy[] {
    const { fleet, transaction, constraints, budget } = this.#context;
    const kept: Vacancy[] = [];
    let usage: UsageModel | undefined;
    for (const vacancy of candidates) {
      const { host, free, hasPromises } = vacancy;
      budget.spend(STEP_COSTS.tableLookup);
      if (free && countCopies(free, demand.requirements) === 0) continue;
      if (!free || hasPromises) {
        usage ??= claimant
          ? createCurrentModel(transaction, demand, createBinding(fleet, claimant.item))
          : PHYSICAL_USAGE;
        if (countCopies(getHostAvailability(fleet.trees, host, usage), demand.requirements) === 0) continue;
      }
      if (constraints.allows(demand, host) && kept.push(vacancy) === limit) break;
    }
    return kept;
  }
}
