import { DomainError, type FieldPath } from '../domain/errors.ts';
import { isUuid } from '../domain/input.ts';
import type { RequestInput } from '../domain/request-input.ts';
import type { SetFilterInput } from '../domain/set-filter.ts';
import type { Fleet } from '../fleet/fleet.ts';

type Optional<Value> = Value | null | undefined;

/** The part of a provider filter or a request group that refers to providers and aggregates. */
interface References {
  readonly ids?: Optional<readonly string[]>;
  readonly inTree?: Optional<string>;
  readonly aggregates?: Optional<SetFilterInput>;
}

/** Replaces provider and aggregate names in unvalidated input with ids. A UUID is always taken as an id. */
export class NameResolver {
  readonly #fleet: Fleet;
  #aggregateIds: Map<string | null, string> | undefined;

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  resolveProvider(reference: string, field: FieldPath): string {
    if (isUuid(reference)) return reference.toLowerCase();
    return this.#fleet.trees.findByName(reference)[0]?.id ?? throwUnknownName('provider', reference, field);
  }

  resolveAggregates(references: Optional<readonly string[]>, field: FieldPath): string[] | undefined {
    return references?.map((reference, index) => {
      if (isUuid(reference)) return reference;
      const aggregates = this.#fleet.getTable('aggregate');
      this.#aggregateIds ??= new Map(aggregates.values().map(({ name, id }) => [name, id]));
      return this.#aggregateIds.get(reference) ?? throwUnknownName('aggregate', reference, [...field, index]);
    });
  }

  resolveFilter<Filter extends References>(filter: Filter, field: FieldPath = []): Filter {
    const { ids, inTree, aggregates } = filter;
    const resolveList = (list: Optional<readonly string[]>, ...path: FieldPath): string[] | undefined =>
      this.resolveAggregates(list, [...field, 'aggregates', ...path]);
    return {
      ...filter,
      ...(ids && { ids: ids.map((id, index) => this.resolveProvider(id, [...field, 'ids', index])) }),
      ...(inTree != null && { inTree: this.resolveProvider(inTree, [...field, 'inTree']) }),
      ...(aggregates && {
        aggregates: {
          required: resolveList(aggregates.required, 'required'),
          forbidden: resolveList(aggregates.forbidden, 'forbidden'),
          anyOf: aggregates.anyOf?.map((list, index) => resolveList(list, 'anyOf', index)),
        },
      }),
    };
  }

  resolveRequest<Request extends RequestInput>(request: Request, field: FieldPath = []): Request {
    if (!usesNames(request)) return request;
    const groups = request.groups?.map((group, index) => this.resolveFilter(group, [...field, 'groups', index]));
    return { ...request, groups };
  }
}

/** Whether a group of `request` refers to a provider or an aggregate by name. */
export function usesNames({ groups }: RequestInput): boolean {
  return (groups ?? []).some(
    ({ inTree, aggregates }) =>
      (inTree != null && !isUuid(inTree)) ||
      (aggregates != null && [aggregates.required, aggregates.forbidden, aggregates.anyOf?.flat()].some(containsName)),
  );
}

export function containsName(references: Optional<readonly string[]>): boolean {
  return references != null && !references.every(isUuid);
}

function throwUnknownName(noun: string, name: string, field: FieldPath): never {
  throw new DomainError('INVALID', `"${name}" is neither a UUID nor the name of any ${noun}`, { field });
}
