import {
  type DirectiveNode,
  type ExecutionArgs,
  getNamedType,
  getVariableValues,
  isInputObjectType,
  type OperationDefinitionNode,
  typeFromAST,
} from 'graphql';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { yieldToReads } from '../../lib/time-slicer.ts';
import type { Action } from '../../service/access.ts';
import { createCostLimitError } from '../budget.ts';
import { readArgument } from './arguments.ts';
import { estimateCost } from './cost.ts';
import { memoizeByOperation, type Operation } from './documents.ts';
import { checkVariableSizes, type Variables } from './input-limits.ts';
import type { BerthPlugin, OperationContext } from './operation-context.ts';
import { type FieldUse, walkFields } from './selections.ts';

/** Variables with more values than this are type-checked before the compiled code receives them. */
const LARGE_VARIABLES_VALUES = 1000;
/** Parsing, checking and coercing this many values each take several milliseconds. */
const SLOW_VARIABLES_VALUES = 20_000;

/** Rejects an operation that is too costly or not authorized before any resolver runs. */
export function usePreflightChecks(): BerthPlugin {
  const getOperation = memoizeByOperation((operation) => ({
    operation,
    guardedUses: findGuardedUses(operation),
    hasOneOf: hasOneOfVariable(operation),
  }));

  async function checkOperation({ args }: { args: ExecutionArgs }): Promise<void> {
    const { operation, guardedUses, hasOneOf } = getOperation(args);
    const { definition, fields, widths } = operation;
    const context = args.contextValue as OperationContext;
    const variables = args.variableValues ?? {};
    const isMutation = definition.operation === 'mutation';
    context.trace.operation = fields[0]?.node.name.value ?? '';
    context.budget.widths = widths;

    if (context.channel.subscriptionsOnly && definition.operation !== 'subscription') {
      throw new DomainError(
        'INVALID',
        `A WebSocket serves only subscriptions. Send a ${definition.operation} over HTTP.`,
      );
    }
    if (isMutation) context.store.checkAcceptsWrites(context.caller.projectId);
    const valueCount = checkVariableSizes(variables);
    if (valueCount > SLOW_VARIABLES_VALUES) await yieldToReads();
    if (valueCount > LARGE_VARIABLES_VALUES || hasOneOf) checkVariableTypes(operation, variables);
    if (valueCount > SLOW_VARIABLES_VALUES) await yieldToReads();
    if (estimateCost(fields, definition, variables) > LIMITS.queryCost) throw createCostLimitError();
    // A write sees the latest state under the write lock. A read needs the index to be up to date first.
    if (!isMutation) return void (await context.store.waitForLogHead(context.trace.arrivedAt));

    // A field that failed after the commit would null the payload, and a successful write would appear to have failed.
    for (const use of guardedUses) {
      const action = getRequiredAction(use);
      const isSelected = use.directives.every((directive) => isIncluded(directive, definition, variables));
      if (action && isSelected) context.authorize(action);
    }
  }

  return { onExecute: checkOperation, onSubscribe: checkOperation };
}

/** The field uses that need an action, or have a condition to evaluate. */
function findGuardedUses({ fields }: Operation): FieldUse[] {
  return walkFields(fields)
    .flatMap(({ uses }) => uses)
    .filter((use) => getRequiredAction(use) || use.directives.length > 0)
    .toArray();
}

function getRequiredAction({ definition }: FieldUse): Action | undefined {
  return definition?.extensions.access as Action | undefined;
}

/** Evaluates `@skip` or `@include`, the only directives that a selection can have. */
function isIncluded(directive: DirectiveNode, operation: OperationDefinitionNode, variables: Variables): boolean {
  const name = directive.name.value;
  const condition = readArgument(directive, 'if', operation, variables);
  if (typeof condition !== 'boolean')
    throw new DomainError('INVALID', `The argument "if" of @${name} must be a Boolean`);
  return condition === (name === 'include');
}

/** Compiled code creates an error for every invalid value, which takes seconds for a million. This stops at the first. */
function checkVariableTypes({ schema, definition }: Operation, variables: Variables): void {
  const { errors } = getVariableValues(schema, definition.variableDefinitions ?? [], variables, { maxErrors: 1 });
  if (errors) throw errors[0];
}

/** Whether a variable can contain a `@oneOf` input, which graphql-jit coerces like any other input object. */
function hasOneOfVariable({ schema, definition }: Operation): boolean {
  const types = new Set(definition.variableDefinitions?.map(({ type }) => getNamedType(typeFromAST(schema, type))));
  for (const type of types.values().filter(isInputObjectType)) {
    if (type.isOneOf) return true;
    for (const field of Object.values(type.getFields())) types.add(getNamedType(field.type));
  }
  return false;
}
