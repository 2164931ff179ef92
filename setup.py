from setuptools import find_packages, setup

# The configs sit beside the package in a checkout, and inside it in a wheel.
setup(
    packages=[*find_packages(include=['mmcos*']), 'mmcos.configs'],
    package_dir={'mmcos.configs': 'configs'},
    package_data={
        '': ['py.typed', '*.html', '*.css', '*.j2'],
        'mmcos.app': ['static/*'],
        'mmcos.checkpoints': ['weights/*'],
        'mmcos.configs': ['**/*.py', '**/*.yaml'],
    },
    include_package_data=False,
)
