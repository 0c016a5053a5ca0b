"""The coded concepts of the SEG and the SR, built once and shared between documents."""

from highdicom.sr import CodedConcept as Code

from engine.arteries import NAMES, Artery, artery_of
from engine.findings import Analysis, Lesion, LesionKind
from engine.findings.run import CalibrationMethod
from engine.findings.wording import is_healthy_box, sentence

PRIVATE_SCHEME = "99ANGIONODE"

STENOSIS = Code("415582006", "SCT", "Stenosis")
FINDINGS: dict[LesionKind, Code] = {
    "stenosis": STENOSIS,
    # No standard code says "possible", and a program must not read either of these as a diagnosis.
    "possible occlusion": Code("OCCLUSION", PRIVATE_SCHEME, "Possible occlusion"),
    "unmeasured": Code("UNMEASURED", PRIVATE_SCHEME, "Region that could not be measured"),
}
HEALTHY = Code("NO-STENOSIS", PRIVATE_SCHEME, "Measured vessel without stenosis")
LUMEN = Code("91747007", "SCT", "Lumen of blood vessel")
ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")

# OHIF labels a figure by its meaning and ignores the derivation, so the two meanings differ.
MLD = Code("397413000", "SCT", "Minimum lumen diameter")
REFERENCE_DIAMETER = Code("397413000", "SCT", "Reference lumen diameter")
MINIMUM = Code("255605001", "SCT", "Minimum")
RECONSTRUCTED = Code("122404", "DCM", "Reconstructed")
FITTED_REFERENCE = Code("122489", "DCM", "Curve Fitted Reference")
DS = Code("408715008", "SCT", "Lumen Diameter Stenosis")
AREA_STENOSIS = Code("408714007", "SCT", "Lumen Area Stenosis")
CIRCULAR_METHOD = Code("122473", "DCM", "Circular method")
LESION_LENGTH = Code("408716009", "SCT", "Stenotic Lesion Length")
DS_SPREAD = Code("DS-SPREAD", PRIVATE_SCHEME, "Range of diameter stenosis over frames")
DS_LOW = Code("DS-LOW", PRIVATE_SCHEME, "Lower end of the interval of diameter stenosis")
DS_HIGH = Code("DS-HIGH", PRIVATE_SCHEME, "Upper end of the interval of diameter stenosis")
PROXIMAL_REFERENCE = Code("REF-PROXIMAL", PRIVATE_SCHEME, "Proximal reference diameter")
DISTAL_REFERENCE = Code("REF-DISTAL", PRIVATE_SCHEME, "Distal reference diameter")
DENSITOMETRIC_AREA = Code("408714007", "SCT", "Densitometric lumen area stenosis")
DENSITOMETRIC_METHOD = Code("122474", "DCM", "Densitometric method")
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
MLD_SITE = Code("122382", "DCM", "Site of Lumen Minimum")
SITE_WORDS = Code("SITE", PRIVATE_SCHEME, "Site")
SYNTAX_SEGMENT = Code("SEGMENT", PRIVATE_SCHEME, "SYNTAX segment")

DEVICE = Code("121007", "DCM", "Device")
PERSON = Code("121006", "DCM", "Person")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
ORIGINAL_SOURCE = Code("111040", "DCM", "Original Source")
SOURCE_OF_MEASUREMENT = Code("121112", "DCM", "Source of Measurement")
COMMENT = Code("121106", "DCM", "Comment")
SUMMARY = Code("111017", "DCM", "CAD Processing and Findings Summary")
SUMMARIES = {
    (False, False): Code("111241", "DCM", "All algorithms succeeded; without findings"),
    (False, True): Code("111242", "DCM", "All algorithms succeeded; with findings"),
    (True, False): Code("111243", "DCM", "Not all algorithms succeeded; without findings"),
    (True, True): Code("111244", "DCM", "Not all algorithms succeeded; with findings"),
}
"""By whether a run failed, and whether anything was found."""

CALIBRATION = Code("122505", "DCM", "Calibration")
CALIBRATION_METHOD = Code("122422", "DCM", "Calibration Method")
HORIZONTAL_SPACING = Code("111026", "DCM", "Horizontal Pixel Spacing")
VERTICAL_SPACING = Code("111066", "DCM", "Vertical Pixel Spacing")
OBJECT_USED = Code("122488", "DCM", "Calibration Object Used")
CALIBRATION_OBJECT = Code("122421", "DCM", "Calibration Object")
OBJECT_SIZE = Code("122423", "DCM", "Calibration Object Size")
CATHETER = Code("19923001", "SCT", "Catheter")
AT_ISOCENTRE = Code("122486", "DCM", "Geometric Isocenter")
CALIBRATIONS: dict[CalibrationMethod, Code] = {
    "isocentre": Code("ESTIMATE", PRIVATE_SCHEME, "Estimated from the imaging geometry"),
    "geometry": Code("122487", "DCM", "Geometric Non-Isocenter"),
    "fiducial": OBJECT_USED,
    "header": Code("MODALITY", PRIVATE_SCHEME, "Corrected by the modality, method not stated"),
    "given": Code("GIVEN", PRIVATE_SCHEME, "Pixel size given by the user"),
    "catheter": OBJECT_USED,
    "length": OBJECT_USED,
}

MM = Code("mm", "UCUM", "mm")
PIXELS = Code("{pixels}", "UCUM", "pixels")
PERCENT = Code("%", "UCUM", "%")
MM_PER_PIXEL = Code("mm/{pixel}", "UCUM", "mm/pixel")

ARTERIES: dict[Artery | None, Code] = {
    "left main": Code("3227004", "SCT", "Left Main Coronary Artery"),
    "LAD": Code("59438005", "SCT", "Left Anterior Descending Coronary Artery"),
    "circumflex": Code("57396003", "SCT", "Circumflex Coronary Artery"),
    "RCA": Code("13647002", "SCT", "Right Coronary Artery"),
    None: Code("41801008", "SCT", "Coronary artery"),
}
_SEGMENTS = {
    **{"1": "91083009", "2": "450960006", "3": "41879009", "4": "53655008", "16": "12800002"},
    **{"16a": "91761002", "16b": "91762009", "16c": "91763004", "5": "3227004"},
    **{"6": "68787002", "7": "91748002", "8": "36672000", "9": "91750005", "10": "91751009"},
    **{"11": "52433000", "13": "6511003", "15": "91760001"},
    **{"12": "244252004", "12a": "91754001", "12b": "91755000"},
    **{"14": "57823005", "14a": "91757008", "14b": "91758003"},
}
_TRUNKS = ("1", "2", "3", "5", "6", "7", "8", "11", "13")


def finding(analysis: Analysis, lesion: Lesion) -> Code:
    return HEALTHY if is_healthy_box(analysis) else FINDINGS[lesion.kind]


def site(lesion: Lesion) -> Code:
    """Its segment, or the trunk that both of its possible segments lie on.

    `Lesion.artery` is a territory, so a branch that has no code gets only "coronary artery".
    """
    if lesion.segment in _SEGMENTS:
        return Code(_SEGMENTS[lesion.segment], "SCT", sentence(NAMES[lesion.segment]))
    trunks = {artery_of(x) if x in _TRUNKS else None for x in lesion.segments}
    if len(trunks) == 1 and (trunk := trunks.pop()):
        return ARTERIES[trunk]
    if not lesion.segments and lesion.artery in (None, "left main"):
        return ARTERIES[lesion.artery]
    territory = lesion.site if lesion.segments else f"{lesion.artery} or one of its branches"
    return Code(ARTERIES[None].value, "SCT", f"Coronary artery: {territory}"[:64])
