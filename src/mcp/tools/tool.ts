import type { Tool as ListedTool } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { validate } from '../../core/validate.js';
import type { ToolCall } from '../call.js';
import type { SessionMember } from '../member.js';
import type { SentCode } from '../../client/types.js';
import { sentCodeText } from '../../core/task/code-text.js';

export interface Tool {
  listing: ListedTool;
  /** Checks the arguments, which needs no hub, and gives the work to do. */
  prepare(input: unknown): (member: SessionMember, call: ToolCall) => Promise<string>;
}

interface ToolDefinition<Shape extends z.ZodRawShape> {
  name: string;
  title: string;
  description: string;
  isReadOnly?: boolean;
  input: Shape;
  run(input: z.infer<z.ZodObject<Shape>>, member: SessionMember, call: ToolCall): Promise<string>;
}

export function defineTool<Shape extends z.ZodRawShape>(definition: ToolDefinition<Shape>): Tool {
  const { name, title, description, isReadOnly = false, input } = definition;
  const schema = z.strictObject(input);
  const inputSchema = z.toJSONSchema(schema, {
    io: 'input',
    override({ jsonSchema }) {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  }) as ListedTool['inputSchema'];
  delete inputSchema.$schema;
  return {
    listing: {
      ...{ name, title, description, inputSchema },
      annotations: { readOnlyHint: isReadOnly, destructiveHint: false, openWorldHint: false },
      // Claude Code otherwise hides a tool until the model searches for it.
      _meta: { 'anthropic/alwaysLoad': true },
    },
    prepare(given) {
      const parsed = validate(schema, given, `${name} takes ${Object.keys(input).join(', ')}`);
      return (member, call) => definition.run(parsed, member, call);
    },
  };
}

export const offsetField = z.int().min(0).default(0).describe('Where to go on in a result that was cut');
export const attachmentsField = z
  .array(z.string().min(1))
  .optional()
  .describe('Paths of files to send along');
export const codeField = z.boolean().default(false);

/** Collects what a call has sent as code, as further lines for its result. */
export function codeReport(): { onCodeSent: (sent: SentCode) => void; text: () => string } {
  let text = '';
  return { onCodeSent: (sent) => (text = `\n${sentCodeText(sent)}`), text: () => text };
}
