import type { OperationDefinitionNode } from 'graphql';
import { LIMITS } from '../../domain/limits.ts';
import { readArgument } from './arguments.ts';
import type { Variables } from './input-limits.ts';
import type { SelectedField } from './selections.ts';

/** Returns the number of fields that the result would have if every page were full. */
export function estimateCost(
  fields: readonly SelectedField[],
  operation: OperationDefinitionNode,
  variables: Variables,
): number {
  let cost = fields.length;
  for (const field of fields) {
    if (field.children.length === 0) continue;
    cost += getPageSize(field, operation, variables) * estimateCost(field.children, operation, variables);
  }
  return cost;
}

function getPageSize(
  { node, definition }: SelectedField,
  operation: OperationDefinitionNode,
  variables: Variables,
): number {
  const first = definition?.args.find(({ name }) => name === 'first');
  if (!first) return 1;
  const size =
    readArgument(node, 'last', operation, variables) ??
    readArgument(node, 'first', operation, variables) ??
    first.default?.value ??
    first.defaultValue ??
    LIMITS.defaultPageSize;
  // The resolver rejects an invalid size, and names the argument.
  return typeof size === 'number' && size >= 1 && size <= LIMITS.candidates ? size : 1;
}
