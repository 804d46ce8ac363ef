import { type DirectiveNode, type FieldNode, Kind, type OperationDefinitionNode, valueFromASTUntyped } from 'graphql';
import type { Variables } from './input-limits.ts';

/** Returns the uncoerced value of the scalar argument `name` of `node`, or undefined if it has none. */
export function readArgument(
  node: FieldNode | DirectiveNode,
  name: string,
  operation: OperationDefinitionNode,
  variables: Variables,
): unknown {
  const value = node.arguments?.find((argument) => argument.name.value === name)?.value;
  if (value?.kind !== Kind.VARIABLE) return value && valueFromASTUntyped(value);
  const variableName = value.name.value;
  if (Object.hasOwn(variables, variableName)) return variables[variableName];
  const definition = operation.variableDefinitions?.find(({ variable }) => variable.name.value === variableName);
  return definition?.defaultValue && valueFromASTUntyped(definition.defaultValue);
}
