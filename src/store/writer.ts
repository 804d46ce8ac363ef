import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Command } from '../commands/command.ts';
import { SYSTEM_ACTOR } from '../domain/identity.ts';
import { LIMITS } from '../domain/limits.ts';
import type { CommitResult, Committer } from './commit.ts';
import { OutcomeUnknownError, UnavailableError } from './errors.ts';
import type { Outcome, Submission } from './group.ts';
import { Signal } from './signal.ts';
import { WriteThrottle } from './write-throttle.ts';

/** The owner, for throttling, of the runs of `afterCommands` that leave work unfinished. */
const UNFINISHED_WORK = Symbol('unfinished work');
/** How soon throttled work is considered again. */
const THROTTLE_RETRY_MS = 2;

interface PendingWrite extends Submission {
  /** One for the command, and one for each consumer that it names. */
  readonly unitCount: number;
  /** Its position in the fair order: the virtual time at which it would finish. */
  readonly finishTag: number;
  settle(outcome: Outcome): void;
}

/**
 * The queue of pending commands. There is no timer: the next group forms while this one commits.
 * Projects share it by self-clocked fair queuing, so the writes of one project keep their order, and its backlog does
 * not delay those of another. `WriteThrottle` keeps the commits short that a light project must wait for.
 */
export class Writer {
  /** The number of commands in each commit. */
  readonly grouped: Signal<number>;
  #pending: PendingWrite[] = [];
  /** By project scope, the `finishTag` of its last pending write. */
  readonly #lastFinishTags = new Map<string | null, number>();
  /** The highest `finishTag` of any settled write. */
  #virtualTime = 0;
  #pendingConsumerCount = 0;
  #draining: Promise<void> | undefined;
  #isPreCommitDue: boolean;
  #nextPreCommit: PromiseWithResolvers<boolean> | undefined;
  /** Whether the last run of `afterCommands` left work unfinished, and no urgent caller waits for the next. */
  #mayThrottlePreCommit = false;
  #isStopping = false;
  #retryTimer: NodeJS.Timeout | undefined;
  readonly #throttle = new WriteThrottle<string | null | typeof UNFINISHED_WORK>();
  readonly #committer: Committer;
  readonly #logger: Logger;
  readonly #afterCommands: Command<boolean> | undefined;

  constructor(committer: Committer, logger: Logger, afterCommands: Command<boolean> | undefined) {
    this.#committer = committer;
    this.#logger = logger;
    this.#afterCommands = afterCommands;
    this.grouped = new Signal(logger);
    this.#isPreCommitDue = afterCommands !== undefined;
  }

  get pendingCount(): number {
    return this.#pending.length;
  }

  checkCapacity(projectScope: string | null): void {
    if (this.#isStopping) throw new UnavailableError('The server is shutting down');
    if (this.#pending.length >= LIMITS.waitingWrites) {
      throw new UnavailableError(
        `The server is overloaded: the limit of ${LIMITS.waitingWrites} waiting writes is reached`,
      );
    }
    // One write may cost ten thousand times as much as another, so their number alone does not bound the wait.
    // A project with no pending write is exempt, so that another's backlog cannot exclude it.
    if (this.#pendingConsumerCount >= LIMITS.waitingConsumers && this.#lastFinishTags.has(projectScope)) {
      const limit = `the limit of ${LIMITS.waitingConsumers} consumers in waiting writes`;
      throw new UnavailableError(`The server is overloaded: ${limit} is reached`);
    }
  }

  submit(submission: Submission): Promise<unknown> {
    const { projectScope } = submission.actor;
    this.checkCapacity(projectScope);
    const consumerCount = submission.command.consumerIds?.length ?? 0;
    this.#pendingConsumerCount += consumerCount;
    const unitCount = 1 + consumerCount;
    const finishTag = Math.max(this.#virtualTime, this.#lastFinishTags.get(projectScope) ?? 0) + unitCount;
    this.#throttle.recordArrival(projectScope, performance.now());
    this.#lastFinishTags.set(projectScope, finishTag);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Outcome): void => {
        this.#pendingConsumerCount -= consumerCount;
        this.#virtualTime = Math.max(this.#virtualTime, finishTag);
        if (this.#lastFinishTags.get(projectScope) === finishTag) this.#lastFinishTags.delete(projectScope);
        if ('error' in outcome) reject(outcome.error);
        else resolve(outcome.result);
      };
      this.#pending.push({ settle, unitCount, finishTag, ...submission });
      this.wake();
    });
  }

  /** Starts committing, if there is work and no commit is in progress. */
  wake(): void {
    if (this.#hasWork) this.#draining ??= this.#drain();
  }

  /** Schedules a run of `afterCommands`, even if nothing changes. */
  requestPreCommit(): void {
    this.#isPreCommitDue = this.#afterCommands !== undefined;
    this.wake();
  }

  /**
   * Resolves after the next run of `afterCommands`, with whether it left work unfinished.
   * `isUrgent` exempts that run from throttling.
   */
  waitForPreCommit(isUrgent: boolean): Promise<boolean> {
    if (this.#isStopping || !this.#afterCommands) return Promise.resolve(false);
    this.#nextPreCommit ??= Promise.withResolvers();
    if (isUrgent) this.#mayThrottlePreCommit = false;
    this.requestPreCommit();
    return this.#nextPreCommit.promise;
  }

  /** Finishes the pending writes, and accepts no more. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    clearTimeout(this.#retryTimer);
    this.wake();
    await this.#draining;
    this.#notifyPreCommit(false);
  }

  get #hasWork(): boolean {
    return this.#pending.length > 0 || (this.#isPreCommitDue && !this.#isStopping);
  }

  async #drain(): Promise<void> {
    let isAvailable = true;
    do {
      // The requests that have already arrived can then join this group.
      await yieldToEventLoop();
      const mayRun = this.#isStopping ? () => true : this.#throttle.createGate(performance.now());
      // An operator's writes, which have no project scope, are never throttled.
      const group = this.#takeGroup(
        ({ actor: { projectScope }, unitCount }) => !projectScope || mayRun(projectScope, unitCount),
      );
      const withPreCommit = !this.#mayThrottlePreCommit || mayRun(UNFINISHED_WORK, 1);
      if (group.length === 0 && !(withPreCommit && this.#isPreCommitDue)) {
        clearTimeout(this.#retryTimer);
        this.#retryTimer = setTimeout(() => this.wake(), THROTTLE_RETRY_MS);
        break;
      }
      isAvailable = await this.#commitGroup(group, withPreCommit);
    } while (isAvailable ? this.#hasWork : this.#pending.length > 0);
    this.#draining = undefined;
  }

  #takeGroup(mayRun: (write: PendingWrite) => boolean): PendingWrite[] {
    const group: PendingWrite[] = [];
    const remaining: PendingWrite[] = [];
    let consumerCount = 0;
    for (const write of this.#pending.sort((a, b) => a.finishTag - b.finishTag)) {
      const isTaken =
        group.length < LIMITS.commandsPerCommit && consumerCount < LIMITS.consumersPerCall && mayRun(write);
      (isTaken ? group : remaining).push(write);
      if (isTaken) consumerCount += write.unitCount - 1;
    }
    this.#pending = remaining;
    return group;
  }

  /** Returns false if the database is unavailable. */
  async #commitGroup(group: PendingWrite[], withPreCommit: boolean): Promise<boolean> {
    const command = withPreCommit ? this.#afterCommands : undefined;
    const isDue = this.#isPreCommitDue;
    // A commit without the command may have changed what it would do.
    this.#isPreCommitDue = !withPreCommit && this.#afterCommands !== undefined;
    try {
      this.#settleGroup(group, await this.#committer.commit(group, command && { command, actor: SYSTEM_ACTOR, isDue }));
      return true;
    } catch (error) {
      if (!(error instanceof UnavailableError || error instanceof OutcomeUnknownError)) {
        return this.#bisectGroup(group, command !== undefined, error);
      }
      this.#rejectAll(group, error);
      return false;
    }
  }

  #settleGroup(group: PendingWrite[], { outcomes, preCommitOutcome, entries }: CommitResult): void {
    const now = performance.now();
    for (const [index, outcome] of outcomes.entries()) {
      const { actor, unitCount, settle } = group[index] as PendingWrite;
      this.#throttle.charge(actor.projectScope, unitCount, outcome.runMs ?? 0, now);
      settle(outcome);
    }
    this.#pending.unshift(...group.slice(outcomes.length));
    for (const { commands } of entries) this.grouped.emit(commands.length);
    if (!preCommitOutcome) return;
    if ('error' in preCommitOutcome) {
      this.#handlePreCommitError(preCommitOutcome.error);
      return;
    }
    if (preCommitOutcome.result) {
      this.#isPreCommitDue = true;
      this.#throttle.charge(UNFINISHED_WORK, 1, preCommitOutcome.runMs ?? 0, now);
    }
    this.#notifyPreCommit(preCommitOutcome.result === true);
  }

  #notifyPreCommit(isUnfinished: boolean): void {
    this.#nextPreCommit?.resolve(isUnfinished);
    this.#nextPreCommit = undefined;
    this.#mayThrottlePreCommit = isUnfinished;
  }

  /** The database rejected a value. Bisects the group until only the command that wrote it fails. */
  async #bisectGroup(group: PendingWrite[], hadPreCommit: boolean, error: unknown): Promise<boolean> {
    if (group.length > 1) {
      const secondHalf = group.splice(group.length >> 1);
      await this.#commitGroup(group, hadPreCommit);
      return this.#commitGroup(secondHalf, hadPreCommit);
    }
    if (group.length === 0) this.#handlePreCommitError(error);
    else if (hadPreCommit) return this.#commitGroup(group, false);
    else group[0]?.settle({ error });
    return true;
  }

  /** Also rejects the writes behind the group, because each later group would wait for the same timeout. */
  #rejectAll(group: PendingWrite[], error: UnavailableError | OutcomeUnknownError): void {
    this.#logger.warn({ err: error, commands: group.length }, 'A commit failed');
    for (const { settle } of group) settle({ error });
    const unavailable = new UnavailableError('The database is unavailable', { cause: error.cause });
    for (const { settle } of this.#pending.splice(0)) settle({ error: unavailable });
    this.#notifyPreCommit(false);
    this.#isPreCommitDue = this.#afterCommands !== undefined;
  }

  #handlePreCommitError(error: unknown): void {
    this.#logger.error({ err: error, command: this.#afterCommands?.name }, 'The pre-commit command failed');
    this.#notifyPreCommit(false);
  }
}
