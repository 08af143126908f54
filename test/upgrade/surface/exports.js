// What a program that imports the package can name: its values, and its types with their members.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import ts from 'typescript';

const HIDDEN = ts.ModifierFlags.Private | ts.ModifierFlags.Protected;

function declaredIn(file) {
  const program = ts.createProgram([file], { module: ts.ModuleKind.NodeNext, strict: true, types: [] });
  if (!program.getSourceFile(file)) throw new Error(`The build has no ${file}`);
  const checker = program.getTypeChecker();
  const isPublic = ({ name, declarations: [declaration] = [] }) =>
    declaration &&
    !name.startsWith('__#') &&
    !name.startsWith('#') &&
    !(ts.getCombinedModifierFlags(declaration) & HIDDEN) &&
    !program.isSourceFileDefaultLibrary(declaration.getSourceFile());

  /** `within` holds the types on the way here, since one may contain itself. */
  function* partsOf(type, path, within = []) {
    yield path;
    if (within.includes(type)) return;
    const inner = (part, suffix) => partsOf(part, path + suffix, [...within, type]);
    if (type.isStringLiteral()) yield `${path} = '${type.value}'`;
    if (type.isUnion()) for (const choice of type.types) yield* inner(choice, '');
    if (!(type.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection))) return;
    // What an array holds, a promise gives or a generator yields.
    if (type.objectFlags & ts.ObjectFlags.Reference)
      for (const held of checker.getTypeArguments(type).slice(0, 1)) yield* inner(held, '');
    for (const member of type.getProperties().filter(isPublic))
      yield* inner(checker.getTypeOfSymbol(member), `.${member.name}`);
    for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
      for (const [index, parameter] of signature.parameters.entries())
        yield* inner(checker.getTypeOfSymbol(parameter), `(argument ${index + 1})`);
      yield* inner(signature.getReturnType(), '()');
    }
  }

  return checker
    .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
    .flatMap((named) => {
      const symbol = named.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(named) : named;
      return [
        ...(symbol.flags & ts.SymbolFlags.Type
          ? partsOf(checker.getDeclaredTypeOfSymbol(symbol), `type ${named.name}`)
          : []),
        ...(symbol.flags & ts.SymbolFlags.Value
          ? partsOf(checker.getTypeOfSymbol(symbol), `typeof ${named.name}`)
          : []),
      ];
    });
}

export async function exportsOf({ folder }) {
  const { exports, bin } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const found = Object.keys(bin).map((name) => `bin ${name}`);
  for (const [entry, files] of Object.entries(exports)) {
    found.push(`entry ${entry}`);
    if (!files.types) continue;
    const values = Object.keys(await import(pathToFileURL(join(folder, files.default)).href));
    const names = [...values.map((name) => `value ${name}`), ...declaredIn(join(folder, files.types))];
    found.push(...names.map((name) => (entry === '.' ? name : `${entry}: ${name}`)));
  }
  return found;
}
