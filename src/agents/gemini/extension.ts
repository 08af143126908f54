// Gemini CLI has no private settings for a project, but an extension can be enabled for some folders only.
import { homedir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { PostriderError } from '../../core/errors.js';
import { homesNamedIn, hookCommand, SERVER_NAME, serverCommand } from '../kit/commands.js';
import { JsonSettings } from '../kit/json-settings.js';
import { readSettingsText, wholeFile } from '../kit/settings-files.js';
import type { Project, SetupPlan } from '../port.js';
import { STATE_AFTER_HOOK } from './session.js';

const OVERRIDES = [SERVER_NAME, 'overrides'];
/** It must come first, as the last rule that fits a folder decides. */
const NOWHERE = '!/*';
/** An extension cannot approve its own tools. */
const POLICY = stringify({
  rule: [{ mcpName: SERVER_NAME, toolName: '*', decision: 'allow', priority: 100 }],
});

export const inGeminiHome = (...parts: string[]): string =>
  join(process.env.GEMINI_CLI_HOME || homedir(), '.gemini', ...parts);
const readEnablement = () => new JsonSettings(inGeminiHome('extensions', 'extension-enablement.json'));
const ruleFor = ({ folder }: Project): string => join(folder, '*');
const asJson = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;
const manifestPath = (): string => inGeminiHome('extensions', SERVER_NAME, 'gemini-extension.json');
const policyPath = (): string => inGeminiHome('policies', `${SERVER_NAME}.toml`);

function hasOtherExtension(): boolean {
  const manifest = readSettingsText(manifestPath());
  return manifest !== undefined && homesNamedIn(manifest).length === 0;
}

/** A policy that the user wrote or changed may forbid a tool, so it is neither replaced nor removed. */
const hasOwnPolicy = (): boolean => (readSettingsText(policyPath()) ?? POLICY) !== POLICY;

export function hooksFor(project: Project): Record<string, object[]> {
  const hook = [{ hooks: [{ name: SERVER_NAME, type: 'command', command: hookCommand(project) }] }];
  return Object.fromEntries([...STATE_AFTER_HOOK.keys()].map((name) => [name, hook]));
}

/** All projects share these. The manifest is last, since it makes Gemini CLI load the rest. */
function filesFor(project: Project): { path: string; what: string; text: string }[] {
  const mcpServers = { [SERVER_NAME]: serverCommand(project) };
  return [
    ...(hasOwnPolicy()
      ? []
      : [{ path: policyPath(), what: "the approval of Postrider's tools", text: POLICY }]),
    {
      path: inGeminiHome('extensions', SERVER_NAME, 'hooks', 'hooks.json'),
      what: 'the hooks',
      text: asJson({ hooks: hooksFor(project) }),
    },
    {
      path: manifestPath(),
      what: 'the extension with the MCP server',
      text: asJson({ name: SERVER_NAME, version: '1.0.0', mcpServers }),
    },
  ];
}

export function planSetup(project: Project): SetupPlan {
  if (hasOtherExtension())
    throw new PostriderError(
      'already_exists',
      `${manifestPath()} is an extension that "postrider setup" did not write. Remove or rename it first`,
    );
  const enablement = readEnablement().addItem(OVERRIDES, ruleFor(project));
  const rules = enablement.get(OVERRIDES) as unknown[];
  if (!rules.includes(NOWHERE)) enablement.set(OVERRIDES, [NOWHERE, ...rules]);
  return {
    // With no rule, an extension is on everywhere. So the rules are written first, and removed last.
    edits: [
      enablement.edit('enable the extension in this project only'),
      ...filesFor(project).map(({ path, what, text }) => wholeFile(path, `add ${what}`, text)),
    ],
    notes: [
      'Start gemini inside tmux, so that mail can wake it. It connects only in a folder that you have trusted.',
      ...(hasOwnPolicy() ? [`${policyPath()} holds rules of your own, and was left as it is.`] : []),
    ],
  };
}

export function planUndo(project: Project): SetupPlan {
  if (hasOtherExtension()) return { edits: [] };
  const enablement = readEnablement().removeItems(OVERRIDES, (rule) => rule === ruleFor(project));
  if (!project.hasSiblings) enablement.remove(OVERRIDES);
  const files = project.hasSiblings ? [] : filesFor(project).reverse();
  return {
    edits: [
      ...files.map(({ path, what }) => wholeFile(path, `remove ${what}`, undefined)),
      enablement.edit('disable the extension in this project'),
    ],
  };
}
