import { computeCapacity, type Inventory } from '../domain/inventory.ts';

/** One inventory and how much of it is in use. */
export class InventoryUsage {
  readonly capacity: number;
  // Copied from `inventory`: a search reads them for every provider, and this saves a CPU cache miss.
  readonly #minUnit: number;
  readonly #maxUnit: number;
  readonly #stepSize: number;
  readonly inventory: Inventory;
  used: number;
  /** Free capacity that is withheld for set-asides and reservations. */
  promised = 0;

  constructor(inventory: Inventory, used: number) {
    this.inventory = inventory;
    this.used = used;
    this.capacity = computeCapacity(inventory);
    this.#minUnit = inventory.minUnit;
    this.#maxUnit = inventory.maxUnit;
    this.#stepSize = inventory.stepSize;
  }

  /** Zero, not negative, if `used` exceeds `capacity`. */
  get free(): number {
    return Math.max(0, this.capacity - this.used);
  }

  /** What is free and not promised. */
  get available(): number {
    return Math.max(0, this.capacity - this.used - this.promised);
  }

  /** The largest amount that one consumer can still allocate. */
  get maxAllocatable(): number {
    return Math.min(this.available, this.#maxUnit);
  }

  /** The unit constraints, for error messages. */
  get unitsDescription(): string {
    const { minUnit, maxUnit, stepSize } = this.inventory;
    return `from ${minUnit} to ${maxUnit} in steps of ${stepSize}`;
  }

  /** Whether `amount` satisfies the unit constraints, regardless of usage. */
  allows(amount: number): boolean {
    return amount >= this.#minUnit && amount <= this.#maxUnit && amount % this.#stepSize === 0;
  }

  fits(amount: number): boolean {
    return this.used + this.promised + amount <= this.capacity && this.allows(amount);
  }
}
