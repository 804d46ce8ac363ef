export const ERROR_CODES = [
  'INVALID',
  'NOT_FOUND',
  'IN_USE',
  'GENERATION_CONFLICT',
  'CAPACITY_EXCEEDED',
  'QUOTA_EXCEEDED',
  'POLICY_VIOLATION',
  'NO_VALID_HOST',
  'FORBIDDEN',
  'LIMIT_EXCEEDED',
] as const;
export type ErrorCode = (typeof ERROR_CODES)[number];

export type FieldPath = readonly (string | number)[];

/** The cause as structured data, for an interface that has its own error messages. */
export type ErrorReason =
  | { is: 'unknownProvider' | 'unknownParent' | 'duplicateId' | 'cycle'; providerId: string }
  | { is: 'providerInUse' | 'providerHasChildren' | 'providerGeneration'; providerId: string }
  | { is: 'duplicateName' | 'notCustom' | 'nameInUse'; name: string }
  | { is: 'unknownClass' | 'unknownTrait'; names: readonly string[] }
  | { is: 'inventoryInUse'; providerId: string; resourceClasses: readonly string[] }
  | { is: 'noInventory' | 'unitViolation' | 'capacity'; providerId: string; resourceClass: string }
  | { is: 'consumerGeneration'; consumerId: string; current: number | null; given: number | null };

export interface DomainErrorDetails {
  /** Path of the offending input field. */
  field?: FieldPath;
  reason?: ErrorReason;
}

/** An expected failure, caused by the input or the fleet's state. The operation that threw it has changed nothing. */
export class DomainError extends Error {
  override readonly name = 'DomainError';
  field: FieldPath;
  readonly reason: ErrorReason | undefined;
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, { field = [], reason }: DomainErrorDetails = {}) {
    super(message);
    this.code = code;
    this.field = field;
    this.reason = reason;
  }
}

/** Runs `work`, and prepends `path` to the `field` of any `DomainError` that it throws. */
export function withFieldPath<T>(path: FieldPath, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof DomainError) error.field = [...path, ...error.field];
    throw error;
  }
}

/** Returns a `DomainError` instead of throwing it. */
export function catchDomainError<T>(work: () => T): T | DomainError {
  try {
    return work();
  } catch (error) {
    if (error instanceof DomainError) return error;
    throw error;
  }
}
