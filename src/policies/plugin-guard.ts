import { createContext, Script } from 'node:vm';
import { isMainThread } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
import { DomainError } from '../domain/errors.ts';
import { LIMITS } from '../domain/limits.ts';
import type * as plugin from './plugin-api.ts';
import type { Filter, Rule, SchedulingContext, Weigher } from './rules.ts';

const SCORE_TOLERANCE = 1e-9;
const CALL_WORK = new Script('work()');

/** A rule, and whose request it was prepared for. A candidate weigher is prepared for a request of any project. */
interface CallSite {
  readonly rule: Rule;
  readonly key: string;
}

/** Adapts plugins' filters and weighers so that one that throws, returns an invalid score or hangs fails its request. */
export class PluginGuard {
  readonly #ruleNames = new Set<string>();
  /** Each timeout blocks the thread, so a call site that has timed out fails at once for a while. */
  readonly #suspendedSites = new LRUCache<string, true>({ max: 10_000, ttl: LIMITS.pluginSuspensionMs });
  #sandbox: { work?: () => unknown } | undefined;
  #isTimeoutActive = false;
  #lastSite: CallSite | undefined;

  get isEmpty(): boolean {
    return this.#ruleNames.size === 0;
  }

  hasRuleNamed(name: string): boolean {
    return this.#ruleNames.has(name);
  }

  adaptFilter(filter: plugin.Filter): Filter {
    return this.#register<Filter>({
      ...describeRule(filter),
      dependsOn: 'usage',
      prepare: (context, options) => {
        const site = createSite(filter, context.consumer.projectId);
        const passes = this.#call(site, (input) => filter.prepare(input, options), toPluginContext(context));
        return (host) => this.#call(site, passes, host) === true;
      },
    });
  }

  adaptWeigher(weigher: plugin.Weigher): Weigher {
    if (weigher.weighs === 'candidates') {
      return this.#register<Weigher>({
        ...describeRule(weigher),
        weighs: 'candidates',
        prepare: ({ request }, options) => {
          const site = createSite(weigher, request);
          const score = this.#call(site, (input) => weigher.prepare(input, options), { request });
          return { score: (candidate) => checkScore(weigher, this.#call(site, score, candidate)) };
        },
      });
    }
    return this.#register<Weigher>({
      ...describeRule(weigher),
      weighs: 'hosts',
      dependsOn: 'usage',
      prepare: (context, options) => {
        const site = createSite(weigher, context.consumer.projectId);
        const score = this.#call(site, (input) => weigher.prepare(input, options), toPluginContext(context));
        return score && ((host) => checkScore(weigher, this.#call(site, score, host)));
      },
    });
  }

  /**
   * Terminates `work` after `LIMITS.pluginRuleMs`. Starting the timer costs as much as thousands of calls into a rule,
   * so wrap a whole loop in it. Termination skips `catch` and `finally` blocks, at any statement: `work` must not
   * change the fleet, open a usage overlay or update a cache in more than one step.
   */
  runWithTimeout<Result>(work: () => Result): Result {
    // The planner terminates a worker thread that overruns.
    if (this.#isTimeoutActive || !isMainThread) return work();
    this.#sandbox ??= createContext({});
    this.#sandbox.work = work;
    this.#isTimeoutActive = true;
    this.#lastSite = undefined;
    try {
      return CALL_WORK.runInContext(this.#sandbox, { timeout: LIMITS.pluginRuleMs, displayErrors: false });
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT' ? this.#suspendLastSite() : error;
    } finally {
      this.#isTimeoutActive = false;
    }
  }

  #suspendLastSite(): DomainError {
    const site = this.#lastSite;
    if (!site) return new DomainError('LIMIT_EXCEEDED', `Host selection took more than ${LIMITS.pluginRuleMs} ms`);
    this.#suspendedSites.set(site.key, true);
    return createTimeoutError(site);
  }

  #register<Adapted extends Rule>(rule: Adapted): Adapted {
    this.#ruleNames.add(rule.name);
    return rule;
  }

  #call<Input, Output>(site: CallSite, callback: (input: Input) => Output, input: Input): Output {
    if (!this.#isTimeoutActive && isMainThread) return this.runWithTimeout(() => this.#call(site, callback, input));
    if (this.#lastSite !== site && this.#suspendedSites.has(site.key)) throw createTimeoutError(site);
    this.#lastSite = site;
    try {
      return callback(input);
    } catch (cause) {
      throw createRuleError(site.rule, cause instanceof Error ? cause.message : String(cause));
    }
  }
}

function describeRule({ name, description, options }: Rule): Rule {
  return { name, description, ...(options && { options }) };
}

function createSite(rule: Rule, subject: unknown): CallSite {
  return { rule, key: JSON.stringify([rule.name, subject]) };
}

function toPluginContext({ consumer, request, hints, serverGroup }: SchedulingContext): plugin.SchedulingContext {
  return { consumer, request, hints, serverGroup };
}

function checkScore(rule: Rule, score: unknown): number {
  if (typeof score === 'number' && score >= -SCORE_TOLERANCE && score <= 1 + SCORE_TOLERANCE) {
    return Math.min(1, Math.max(0, score));
  }
  throw createRuleError(rule, `it returned the score ${String(score)}, which is not between 0 and 1`);
}

function createTimeoutError({ rule }: CallSite): DomainError {
  return createRuleError(rule, `it did not finish within ${LIMITS.pluginRuleMs} ms`);
}

function createRuleError({ name }: Rule, reason: string): DomainError {
  return new DomainError('POLICY_VIOLATION', `Rule "${name}" failed: ${reason}`);
}
