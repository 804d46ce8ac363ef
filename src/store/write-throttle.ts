/** A throttled owner's work takes at most one part in this many of the elapsed time. */
const TIME_FACTOR = 5;
/** An estimate of what a command and each of its consumers cost outside `run`: parsing, SQL and the reply. */
const OVERHEAD_MS_PER_UNIT = 0.15;
/** The credit of an idle owner. One that has more than half of it left is light. */
const MAX_CREDIT_MS = 100;
/** Bounds the delay of the writes that follow a very large one. */
const MAX_DEBT_MS = 1000;
/** An owner is active for this long after its last write. */
const ACTIVE_MS = 1000;

interface Account {
  /** The time at which its balance is zero. It has credit after that time, and debt before. */
  balancedAt: number;
  activeUntil: number;
}

/**
 * A token bucket of time for each owner of writes. Fair ordering alone would not protect a light owner, which waits for
 * the commit in progress. So while one is active, an owner in debt is delayed, even if that leaves the lock idle.
 */
export class WriteThrottle<Owner> {
  readonly #accounts = new Map<Owner, Account>();

  recordArrival(owner: Owner, now: number): void {
    this.#getAccount(owner, now);
  }

  /** Debt accrues only beside a light owner, so a project that had the server to itself starts with none. */
  charge(owner: Owner, unitCount: number, runMs: number, now: number): void {
    const account = this.#getAccount(owner, now);
    const balancedAt = addCost(account.balancedAt, unitCount, now) + TIME_FACTOR * runMs;
    account.balancedAt = Math.min(balancedAt, this.#hasLightOwnerBesides(owner, now) ? now + MAX_DEBT_MS : now);
  }

  /** Returns a function that decides, for each pending write in order, whether it may join the next commit. */
  createGate(now: number): (owner: Owner, unitCount: number) => boolean {
    for (const [owner, { activeUntil }] of this.#accounts) if (activeUntil < now) this.#accounts.delete(owner);
    const projections = new Map<Owner, number>();
    return (owner, unitCount) => {
      const balancedAt = projections.get(owner) ?? this.#accounts.get(owner)?.balancedAt ?? -Infinity;
      if (balancedAt > now && this.#hasLightOwnerBesides(owner, now)) return false;
      projections.set(owner, addCost(balancedAt, unitCount, now));
      return true;
    };
  }

  #getAccount(owner: Owner, now: number): Account {
    const account = this.#accounts.getOrInsertComputed(owner, () => ({ balancedAt: -Infinity, activeUntil: 0 }));
    account.activeUntil = now + ACTIVE_MS;
    return account;
  }

  #hasLightOwnerBesides(owner: Owner, now: number): boolean {
    for (const [other, { balancedAt }] of this.#accounts) {
      if (other !== owner && balancedAt < now - MAX_CREDIT_MS / 2) return true;
    }
    return false;
  }
}

function addCost(balancedAt: number, unitCount: number, now: number): number {
  return Math.max(balancedAt, now - MAX_CREDIT_MS) + TIME_FACTOR * OVERHEAD_MS_PER_UNIT * unitCount;
}
