import { z } from 'zod';
import { labelInput, listInput, setInput, uuidInput, withDefault, withNullDefault } from './input.ts';
import { LIMITS } from './limits.ts';

export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json };

export interface FilterChoice {
  readonly name: string;
  readonly options: Json;
}

export interface WeigherChoice extends FilterChoice {
  readonly weight: number;
}

/** At most one field is set. None means global. */
export interface PolicyScope {
  readonly aggregateId: string | null;
  readonly projectId: string | null;
  readonly serviceClass: string | null;
}

/** One version of a policy. The current version and earlier revisions have the same fields. */
export interface PolicyRecord {
  readonly name: string;
  readonly version: number;
  readonly scope: PolicyScope;
  /** Among policies of equally specific scope, the highest wins. */
  readonly priority: number;
  readonly filters: readonly FilterChoice[];
  readonly weighers: readonly WeigherChoice[];
  readonly strategy: string | null;
  /** The projects that may choose its service class. Null means all. */
  readonly allowedProjects: readonly string[] | null;
  readonly updatedBy: string;
  readonly updatedAt: number;
}

/** JSON that PostgreSQL can store. The filter or weigher validates its content. */
const optionsInput = z
  .unknown()
  .optional()
  .transform((value) => JSON.stringify(value ?? null))
  .refine((json) => json.length <= LIMITS.optionCharacters, `is longer than ${LIMITS.optionCharacters} characters`)
  .refine((json) => !/(?<!\\)(\\\\)*\\u(0000|d[89a-f])/.test(json), 'must be valid text, without NUL')
  .transform((json): Json => JSON.parse(json));

const weightInput = withDefault(z.number().min(-1e6).max(1e6), 1);

const scopeInput = z
  .object({
    aggregateId: withNullDefault(uuidInput),
    projectId: withNullDefault(labelInput),
    serviceClass: withNullDefault(labelInput),
  })
  .refine((scope) => Object.values(scope).filter((part) => part !== null).length <= 1, 'give at most one field');

export const policyInput = z
  .object({
    name: labelInput,
    scope: withDefault(scopeInput, { aggregateId: null, projectId: null, serviceClass: null }),
    priority: withDefault(z.int32(), 0),
    filters: withDefault(listInput(z.object({ name: labelInput, options: optionsInput }), LIMITS.rulesPerPolicy), []),
    weighers: withDefault(
      listInput(z.object({ name: labelInput, options: optionsInput, weight: weightInput }), LIMITS.rulesPerPolicy),
      [],
    ),
    strategy: withNullDefault(labelInput),
    allowedProjects: withNullDefault(setInput(labelInput)),
  })
  .refine((policy) => policy.allowedProjects === null || policy.scope.serviceClass !== null, {
    error: 'is only for the policy of a service class',
    path: ['allowedProjects'],
  });

/** The fields of a policy that an operator sets. */
export type PolicySpec = Omit<PolicyRecord, 'version' | 'updatedBy' | 'updatedAt'>;
