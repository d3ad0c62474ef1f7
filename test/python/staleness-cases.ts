// Small Python programs, each with one node, and an edit to it. `«a¦b»` reads `a` before the edit and `b` after it.
// In each case, `NODE` stands for the node's name, and a name that ends in `_` gets that name added.

/** Edits that change what the node returns. A second text is a module, which the case imports as `lib_`. */
export const changes = {
  own_body: "@g.asset\ndef NODE(): return «1¦2»",
  helper: "def inner_(): return «1¦2»\ndef outer_(): return inner_()\n@g.asset\ndef NODE(): return outer_()",
  constant: "LIMIT_ = «1¦2»\n@g.asset\ndef NODE(): return LIMIT_",
  like_the_builder: "class A_:\n  def check(self, v): return v\na_ = A_()\ng.asset('NODE', lambda: a_.check('«a¦b»'))",
  like_the_builder_in_def:
    "class A_:\n  def source(self, v): return v\na_ = A_()\n@g.asset\ndef NODE(): return a_.source('«a¦b»')",
  other_attribute: "class C_: a, b = 1, 2\n@g.asset\ndef NODE(): return C_.«a¦b»",
  base_class:
    "class A_:\n  def get(self): return «1¦2»\nclass B_(A_): pass\nb_ = B_()\n@g.asset\ndef NODE(): return b_.get()",
  rebound: "X_ = 0\nX_ += «1¦2»\n@g.asset\ndef NODE(): return X_",
  reordered: "X_ = 1\n«Y_ = X_\nX_ = 2¦X_ = 2\nY_ = X_»\n@g.asset\ndef NODE(): return Y_",
  item: "T_ = {}\nT_['a'] = «1¦2»\n@g.asset\ndef NODE(): return T_",
  method_named_set:
    "class S_:\n  def set(self, v): self.v = v\ns_ = S_()\ns_.set(«1¦2»)\n@g.asset\ndef NODE(): return s_.v",
  alias: "A_ = []\nB_ = A_\nB_.append(«1¦2»)\n@g.asset\ndef NODE(): return A_",
  same_value: "A_ = B_ = []\nB_.append(«1¦2»)\n@g.asset\ndef NODE(): return A_",
  in_dict: "A_ = []\nB_ = {'a': A_}\nB_['a'].append(«1¦2»)\n@g.asset\ndef NODE(): return A_",
  bound_method: "A_ = []\nadd_ = A_.append\nadd_(«1¦2»)\n@g.asset\ndef NODE(): return A_",
  in_comprehension: "A_ = []\n[x.append(«1¦2») for x in [A_]]\n@g.asset\ndef NODE(): return A_",
  through_result: "S_ = {}\ndef state_(): return S_\nstate_()['a'] = «1¦2»\n@g.asset\ndef NODE(): return S_",
  through_cache: "@functools.cache\ndef s_(): return {}\ns_()['a'] = «1¦2»\n@g.asset\ndef NODE(): return s_()",
  argument: "O_ = {}\ndef fill_(o, v): o['a'] = v\nfill_(O_, «1¦2»)\n@g.asset\ndef NODE(): return O_",
  argument_to_library:
    "H_ = []\ndef push_(h, v): heapq.heappush(h, v)\npush_(H_, «1¦2»)\n@g.asset\ndef NODE(): return H_",
  by_global: "def init_(v):\n  global X_\n  X_ = v\ninit_(«1¦2»)\n@g.asset\ndef NODE(): return X_",
  by_closure:
    "def pair_():\n  v = 0\n  def put(x):\n    nonlocal v\n    v = x\n  return lambda: v, put\nget_, put_ = pair_()\nput_(«1¦2»)\n@g.asset\ndef NODE(): return get_()",
  consumed: "I_ = iter([1, 2, 3])\n«¦A_ = next(I_)»\nB_ = next(I_)\n@g.asset\ndef NODE(): return B_",
  registry: "R_ = []\ndef add_(f): R_.append(f)\n@add_\ndef one_(): return «1¦2»\n@g.asset\ndef NODE(): return R_[0]()",
  registry_with_key:
    "R_ = {}\ndef add_(k):\n  def keep(f): R_[k] = f\n  return keep\n@add_('a')\ndef one_(): return «1¦2»\n@g.asset\ndef NODE(): return R_['a']()",
  subclass_registry:
    "class B_:\n  all = []\n  def __init_subclass__(cls): cls.all.append(cls)\nclass C_(B_): v = «1¦2»\n@g.asset\ndef NODE(): return B_.all[0].v",
  metaclass:
    "class M_(type):\n  def __init__(cls, *_): cls.all.append(cls)\nclass B_(metaclass=M_): all = []\nclass C_(B_): v = «1¦2»\n@g.asset\ndef NODE(): return B_.all[1].v",
  class_method:
    "class C_:\n  @classmethod\n  def use(cls, v): cls.v = v\nC_.use(«1¦2»)\n@g.asset\ndef NODE(): return C_.v",
  dispatch:
    "@functools.singledispatch\ndef f_(x): return 0\n@f_.register\ndef _(x: int): return «1¦2»\n@g.asset\ndef NODE(): return f_(1)",
  function_name: "def «a_¦b_»(): pass\nF_ = [«a_¦b_»]\n@g.asset\ndef NODE(): return F_[0].__name__",
  used_docstring: "def ask_():\n  '«one¦two»'\n@g.asset\ndef NODE(): return ask_.__doc__",
  swapped_keywords: "def f_(«a, b¦b, a»): return «a - b¦b - a»\n@g.asset\ndef NODE(): return f_(a=1, b=2)",
  swapped_spread: "def f_(«a, b¦b, a»): return «a - b¦b - a»\n@g.asset\ndef NODE(): return f_(**{'a': 1, 'b': 2})",
  swapped_defaults: "@g.asset\ndef NODE(«a=1, b=2¦b=1, a=2»): return a - b",
  swapped_partial: "def f_(«a, b¦b, a»): return a - b\ng.asset('NODE', functools.partial(f_, 1, 2))",
  swapped_lambdas: "F_ = {«'a': lambda: 1, 'b'¦'b': lambda: 1, 'a'»: lambda: 2}\ng.asset('NODE', F_['a'])",
  swapped_nodes:
    "def make_(n): return lambda: n\ndef add_():\n  «g.asset('NODE', make_(1))\n  g.asset('second_', make_(2))¦g.asset('second_', make_(1))\n  g.asset('NODE', make_(2))»\nadd_()",
  called_by_helper:
    "L_ = []\ndef run_(f, v): f(v)\ndef add_(v): L_.append(v)\nrun_(add_, «1¦2»)\n@g.asset\ndef NODE(): return L_",
  like_lambdas: "F_ = [lambda x=3: x + 2, lambda x=3: x * 2]\ng.asset('NODE', F_[«0¦1»])",
  shared_line: "def make_(o): return lambda: o.real\ng.asset('NODE', make_(«1¦2» + 0j)); Z_ = 0",
  decorator:
    "def plus_(n):\n  def wrap(f):\n    @functools.wraps(f)\n    def run(**k): return f(**k) + n\n    return run\n  return wrap\n@g.asset\n@plus_(«1¦2»)\ndef NODE(): return 1",
  library_decorator: "@g.asset\n@functools.cache\ndef NODE(): return «1¦2»",
  instance:
    "class J_:\n  def __init__(self, n): self.n = n\n  def run(self): return self.n\ng.asset('NODE', J_(«1¦2»).run)",
  callable: "class J_:\n  def __call__(self): return «1¦2»\ng.asset('NODE', J_())",
  made_class:
    "def make_(c): return lambda: c().a\ng.asset('NODE', make_(dataclasses.make_dataclass('C', [('a', int, «1¦2»)])))",
  schema: "@g.asset(schema=operator.itemgetter(«0¦1»))\ndef NODE(): return [1, 2]",
  annotation: "@g.asset\ndef NODE(one: «int¦float»): return repr(one)",
  rows_annotation: "@g.asset\ndef NODE(one: «list¦list[dict]»): return repr(one)",
  factory_annotation: "def add_(kind):\n  @g.asset\n  def NODE(one: kind): return repr(one)\nadd_(«int¦float»)",
  format: "@g.asset\ndef NODE(): return f'{1:«>¦<»{4}}'",
  pattern:
    "K_ = enum.Enum('K_', {'A': «1¦2»})\n@g.asset\ndef NODE():\n  match K_(K_.A):\n    case K_.A as k: return k.value",
  awaited: "async def get_(): return «1¦2»\n@g.asset\nasync def NODE(): return await get_()",
  long_sum: `@g.asset\ndef NODE(): return «1¦2»${" + 1".repeat(900)}`,
  long_chain: `def f_(s):\n${"  s = s.casefold()\n  s = s.swapcase()\n".repeat(30)}  return s\nS_ = f_('«a¦b»')\n@g.asset\ndef NODE(): return S_`,
  imported: ["import lib_\n@g.asset\ndef NODE(): return lib_.f()", "def f(): return «1¦2»"],
  star: ["from lib_ import *\n@g.asset\ndef NODE(): return f_()", "def f_(): return «1¦2»"],
  optional: [
    "try: from lib_ import f_\nexcept ImportError: f_ = None\n@g.asset\ndef NODE(): return f_()",
    "def f_(): return «1¦2»",
  ],
  module_as_value: ["import lib_\n@g.asset\ndef NODE(): return getattr(lib_, 'f')()", "def f(): return «1¦2»"],
  patched: ["import lib_\nlib_.RATE = «1¦2»\n@g.asset\ndef NODE(): return lib_.f()", "RATE = 0\ndef f(): return RATE"],
  lazy: ["@g.asset\ndef NODE():\n  from lib_ import f\n  return f()", "def f(): return «1¦2»"],
  lazy_plugin: [
    "R_ = {}\ndef load_(): import lib_\n@g.asset\ndef NODE():\n  found = R_\n  load_()\n  return found",
    "from graph import R_\nR_['a'] = «1¦2»",
  ],
};

/** Edits that leave what the node returns as it is. */
export const harmless = {
  query_with_its_list: "K_ = ['a']\ng.sql('second_', 'select «1¦2» as a', tags=K_)\n@g.asset\ndef NODE(): return K_",
  layout: `@g.asset\ndef NODE():\n  «return {'a': 16, 'b': 'xy'}¦"""Says why."""\n  # A comment.\n  return {\n    "a": (0x10),\n    "b": f"x" "y",\n  }»`,
  options: "@g.asset«¦(retries=2, description='new')»\ndef NODE(): return 1",
  locals:
    "@g.asset\ndef NODE():\n  «a¦b» = [«x¦y» for «x¦y» in 'ab']\n  return sorted(«a¦b», key=lambda «k¦each»: «k¦each»)",
  helper_names: "«A_¦B_» = 1\ndef «f_¦h_»(«x¦y»): return «x¦y» + «A_¦B_»\n@g.asset\ndef NODE(): return «f_¦h_»(1)",
  logged_name: "def «f_¦h_»(): pass\n@g.asset\ndef NODE(): print(«f_¦h_».__name__)",
  closure_names: "def make_(«a, b¦z, y»): return lambda: «a - b¦z - y»\ng.asset('NODE', make_(1, 2))",
  hints: "def f_(x«¦: int»)«¦ -> int»: return x\n@g.asset\ndef NODE(one«¦: int | None»)«¦ -> int»: return f_(one)",
  imports:
    "«import json, math¦from math import floor\nimport json»\n@g.asset\ndef NODE(): return json.dumps(«math.¦»floor(1.5))",
  moved: [
    "«def f_(): return len('a')¦from lib_ import f_»\n@g.asset\ndef NODE(): return f_()",
    "def f_(): return len('a')",
  ],
  module_member: [
    "import lib_\n@g.asset\ndef NODE(): return lib_.«f¦h»()",
    "def «f¦h»(): return 1\ndef other(): return «1¦2»",
  ],
  main_block: "L_ = []\n@g.asset\ndef NODE(): return L_\nif __name__ == '__main__': L_.append(«1¦2»)",
  other_reader: "C_ = {'a': 1}\nB_ = C_.get('«a¦b»')\nlogging.debug('«a¦b» %s', C_)\n@g.asset\ndef NODE(): return C_",
  other_call: "@functools.cache\ndef f_(x): return x\nB_ = f_(«1¦2»)\n@g.asset\ndef NODE(): return f_(0)",
  other_instance:
    "C_ = {}\nclass K_:\n  def __init__(self, c, n): self.c = c\nk_ = K_(C_, «1¦2»)\n@g.asset\ndef NODE(): return K_(C_, 0).c",
  changed_result:
    "def load_():\n  d = json.loads('{}')\n  d['a'] = «1¦2»\n  return d\nD_ = load_()\n@g.asset\ndef NODE(): return 1",
  same_decorator:
    "T_ = []\ndef timed_(f):\n  @functools.wraps(f)\n  def run():\n    T_.append(1)\n    return f()\n  return run\n@timed_\ndef other_(): return «1¦2»\n@g.asset\n@timed_\ndef NODE(): return 1",
  same_factory:
    "L_ = []\ndef make_(n):\n  def run():\n    L_.append(n)\n    return n\n  return run\nother_ = make_(«1¦2»)\ng.asset('NODE', make_(0))",
  given_to_factory:
    "def seeded_(): random.seed(«1¦2»)\ndef add_(name, f): g.asset(name, f)\nadd_('second_', seeded_)\n@g.asset\ndef NODE(): return 1",
  class_name_shown: "def «f_¦h_»(x): return type(x).__name__\n@g.asset\ndef NODE(): return «f_¦h_»(1)",
  other_order:
    "L_ = []\nL_.append(1)\n«A_ = len('a')\nB_ = len('b')¦B_ = len('b')\nA_ = len('a')»\n@g.asset\ndef NODE(): return L_, A_, B_",
  same_line: "F_ = [lambda: 'a', lambda: «1¦2»]\ng.asset('NODE', F_[0])",
  broken_module: ["@g.asset\ndef NODE():\n  if sys.version_info < (3,): import lib_", "print '«a¦b»'"],
};

const head = `import dataclasses, enum, functools, heapq, json, logging, math, operator, random, sys
from freshet import Graph
g = Graph("g")
g.asset("one", lambda: 1)
`;

export const version = (text, isEdited) => text.replace(/«([^¦]*)¦([^»]*)»/g, isEdited ? "$2" : "$1");

/** Returns the files of a project that has all the cases, of which those in `edited` are edited. */
export function filesOf(edited: readonly string[]) {
  const files = { "graph.py": head };
  for (const [name, given] of Object.entries({ ...changes, ...harmless })) {
    const [code, module] = [given].flat().map((text) =>
      version(text, edited.includes(name))
        .replace(/\b([A-Za-z]+)_\b/g, `$1_${name}`)
        .replaceAll("NODE", name),
    );
    files["graph.py"] += `${code}\n`;
    if (module) files[`lib_${name}.py`] = `${module}\n`;
  }
  return files;
}
