"""What the stand-in takes over from NumPy. A test holds these lists to the real CuPy."""

# NumPy's own objects in CuPy too.
SHARED = str.split("""
bool_ broadcast_shapes can_cast complex64 complex128 complexfloating dtype e finfo float16 float32 float64
floating generic iinfo inf int8 int16 int32 int64 integer intp isdtype issubdtype nan newaxis number pi
promote_types signedinteger uint8 uint16 uint32 uint64 unsignedinteger
""")

FUNCTIONS = str.split("""
abs add all allclose any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin
array_equal ascontiguousarray asfortranarray bitwise_and bitwise_or broadcast_arrays broadcast_to ceil clip
concatenate conj copysign cos count_nonzero cumprod cumsum diag diagonal diff divide dot empty_like equal
exp expand_dims expm1 eye flatnonzero flip floor floor_divide frexp full full_like greater greater_equal
hstack hypot invert isfinite isin isinf isnan ldexp left_shift less less_equal linspace log log10 log1p log2
logaddexp logical_and logical_not logical_or logical_xor matmul max maximum mean meshgrid min minimum
moveaxis multiply negative nextafter nonzero not_equal ones ones_like outer power prod ravel reciprocal
remainder reshape result_type right_shift rint roll round searchsorted sign signbit sin sqrt square squeeze
stack std subtract sum swapaxes take take_along_axis tensordot tile trace transpose tril triu trunc unique
var vstack where zeros zeros_like
""")

METHODS = str.split("""
all any argmax argmin clip cumsum diagonal dot fill flatten max mean min nonzero prod ravel reshape round
searchsorted squeeze std sum swapaxes take trace transpose var view
""")

LINALG = str.split("""
cholesky det eigh eigvalsh inv lstsq matrix_rank norm pinv qr slogdet solve svd
""")

# NumPy has these and CuPy, for most functions or all, does not.
_REFUSED_KEYWORDS = str.split("""
correction device hermitian initial like max mean min mode rtol sorted stable subok upper where
""")
_EXCEPTIONS = {"count_nonzero": ["keepdims"], "isin": ["kind"], "qr": ["mode"]}


def refused_keywords(function):
    """The exceptions switch a keyword between refused and allowed."""
    return set(_REFUSED_KEYWORDS).symmetric_difference(_EXCEPTIONS.get(function, []))


def check_sort_kind(kind):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
