// An ESLint rule. Those of the usual plugins pass over imports of types, which tangle modules just as much.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import ts from 'typescript';

const importsByFile = new Map();

/** The source files that a text imports, each with the offset of its specifier. */
function importsIn(file, text) {
  return ts.preProcessFile(text).importedFiles.flatMap(({ fileName, pos }) => {
    if (!fileName.startsWith('.') || fileName.includes('/generated/')) return [];
    const base = resolve(dirname(file), fileName).replace(/\.js$/, '');
    const target = [`${base}.ts`, `${base}.tsx`].find(existsSync);
    return target ? [{ target, pos }] : [];
  });
}

function chainOfImports(from, to, seen) {
  if (from === to) return [to];
  if (seen.has(from)) return undefined;
  seen.add(from);
  if (!importsByFile.has(from)) importsByFile.set(from, importsIn(from, readFileSync(from, 'utf8')));
  for (const { target } of importsByFile.get(from)) {
    const rest = chainOfImports(target, to, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

export const noImportCycle = {
  meta: { type: 'problem', messages: { cycle: 'This import closes a cycle: {{chain}}' } },
  create: (context) => ({
    Program() {
      const { filename, sourceCode, cwd } = context;
      const [imports, seen] = [importsIn(filename, sourceCode.text), new Set()];
      importsByFile.set(filename, imports);
      for (const { target, pos } of imports) {
        const chain = chainOfImports(target, filename, seen)?.map((file) => relative(cwd, file));
        if (!chain) continue;
        const loc = sourceCode.getLocFromIndex(pos);
        context.report({ loc, messageId: 'cycle', data: { chain: chain.join(' → ') } });
      }
    },
  }),
};
